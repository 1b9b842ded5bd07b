INSERT INTO _check_faults (run_id, seq, fault_id) VALUES (?, ?, ?)
