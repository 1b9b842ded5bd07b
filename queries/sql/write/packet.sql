INSERT INTO _packets (run_id, seq, guest_ns, direction, tainted_bytes, content, tainted)
VALUES (?, ?, ?, ?, ?, ?, ?)
