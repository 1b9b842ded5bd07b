-- ?1 is a JSON array of the ids of flows.
SELECT flow_id, residue_id FROM _residue_flows WHERE flow_id IN (SELECT value FROM json_each(?1))
