INSERT INTO _lifetime_spread (run_id, span, under_ns, bytes) VALUES (?, ?, ?, ?)
