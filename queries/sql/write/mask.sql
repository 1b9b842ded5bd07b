INSERT INTO _masks (run_id, text, masked) VALUES (?, ?, ?)
