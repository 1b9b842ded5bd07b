-- The ?2 unmixed copies that lasted longest, and the number of unmixed copies in the run.
SELECT f.id, count(*) OVER () AS total
FROM flows AS f
JOIN flow_lifetimes AS l ON l.flow_id = f.id
WHERE f.run = ?1 AND NOT f.mixed
ORDER BY l.lifetime_ns DESC, f.id
LIMIT ?2
