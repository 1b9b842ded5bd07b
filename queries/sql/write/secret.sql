INSERT INTO _secrets (run_id, name, length) VALUES (?, ?, ?)
