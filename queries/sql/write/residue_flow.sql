INSERT OR IGNORE INTO _residue_flows (residue_id, flow_id) VALUES (?, ?)
