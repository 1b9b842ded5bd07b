INSERT INTO _check_releases (run_id, seq, release_id) VALUES (?, ?, ?)
