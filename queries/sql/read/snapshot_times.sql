SELECT name, guest_ns FROM snapshots WHERE run = ?1 ORDER BY seq
