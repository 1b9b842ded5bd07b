INSERT INTO _check_rows (run_id, seq, residue_id) VALUES (?, ?, ?)
