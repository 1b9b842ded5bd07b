SELECT c.*, (SELECT holds FROM _residue WHERE id = coalesce(id_b, id_a)) AS holds
FROM changes AS c
LEFT JOIN snapshots AS s ON s.run = run_b AND s.name = snapshot
WHERE run_a = ?1 AND run_b = ?2
ORDER BY s.seq, snapshot, secret, recoverable DESC, change NOT IN ('new', 'grown'), change, bytes_a + bytes_b DESC, id_a, id_b
