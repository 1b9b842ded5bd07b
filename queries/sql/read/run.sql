-- The run of that name, or the last one for NULL.
SELECT name, scenario, description, kernel, memory_mib, failure, ended_ns
FROM runs
WHERE ?1 IS NULL OR name = ?1
ORDER BY seq DESC
LIMIT 1
