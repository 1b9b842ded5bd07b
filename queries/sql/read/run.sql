-- The run named ?1, or the latest run if ?1 is NULL.
SELECT name, scenario, description, kernel, memory_mib, failure, ended_ns, records_releases
FROM runs
WHERE ?1 IS NULL OR name = ?1
ORDER BY seq DESC
LIMIT 1
