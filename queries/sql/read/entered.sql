-- Keys that were found by their use are left out, since nobody expects one to exist at any given time.
SELECT e.secret, e.entered
FROM exposure AS e
WHERE e.run = ?1 AND e.snapshot = ?2
    AND (SELECT made_from FROM secrets WHERE run = ?1 AND name = e.secret) IS NULL
