SELECT flow_id FROM _residue_flows WHERE residue_id = ?1 ORDER BY flow_id DESC
