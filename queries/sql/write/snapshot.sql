INSERT INTO _snapshots (run_id, seq, name, guest_ns, instructions, guarded_allocations)
VALUES (?, ?, ?, ?, ?, ?)
