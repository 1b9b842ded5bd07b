SELECT name, guest_ns, instructions FROM snapshots WHERE run = ?1 ORDER BY seq
