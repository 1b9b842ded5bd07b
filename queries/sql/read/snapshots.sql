SELECT name FROM snapshots WHERE run = ?1 ORDER BY seq
