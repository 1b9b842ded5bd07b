SELECT c.*
FROM finding_changes AS c
LEFT JOIN snapshots AS s ON s.run = run_b AND s.name = snapshot
WHERE run_a = ?1 AND run_b = ?2
ORDER BY snapshot IS NULL, s.seq, snapshot, change NOT IN ('new', 'grown'), change, bytes_a + bytes_b DESC, identity
