SELECT f.id
FROM faults AS f
JOIN snapshots AS s ON s.run = f.run AND s.name = ?2
WHERE f.run = ?1 AND f.guest_ns <= s.guest_ns
ORDER BY f.id
