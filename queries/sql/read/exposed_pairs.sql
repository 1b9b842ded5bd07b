SELECT s.name, k.name FROM _runs AS r
JOIN _snapshots AS s ON s.run_id = r.id
JOIN _secrets AS k ON k.run_id = r.id
WHERE r.name = ?1 AND k.made_from IS NULL
ORDER BY s.seq, k.name
