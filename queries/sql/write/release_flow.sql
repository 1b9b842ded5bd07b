INSERT OR IGNORE INTO _release_flows (release_id, flow_id) VALUES (?, ?)
