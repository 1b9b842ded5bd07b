-- Whole copies, by snapshot and by the kind of place. Bytes that processes share count for each.
SELECT
    snapshot,
    CASE place WHEN 'ram' THEN coalesce(owner, 'unknown') WHEN 'disk' THEN 'file' ELSE 'device' END AS kind,
    coalesce(region, place) || iif(state IN ('freed', 'reused', 'dead-stack'), ', ' || state, '') AS place,
    sum(copies)
FROM residue
WHERE run = ?1 AND copies > 0
GROUP BY 1, 2, 3
