SELECT s.*
FROM _secrets AS s
JOIN _runs AS r ON r.id = s.run_id
WHERE r.name = ?1
ORDER BY s.rowid
