-- The ?2 unmixed copies that lasted longest, and how many the run has.
SELECT f.id, count(*) OVER ()
FROM flows AS f
JOIN flow_lifetimes AS l ON l.flow_id = f.id
WHERE f.run = ?1 AND NOT f.mixed
ORDER BY l.lifetime_ns DESC, f.id
LIMIT ?2
