INSERT INTO _steps (run_id, seq, text, status, failure, started_ns, ended_ns, output, kernel_log)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
