-- What is still readable at the last snapshot, and which task left it there
SELECT
    x.id, x.secret, x.place, x.owner, x.region, x.state, x.secret_bytes,
    CASE WHEN f.in_interrupt THEN 'an interrupt' ELSE f.task END AS left_by,
    x.caller
FROM residue AS x
LEFT JOIN flows AS f ON f.id = x.flow_id
WHERE x.run = :run AND x.readable
    AND x.snapshot = (SELECT name FROM snapshots WHERE run = :run ORDER BY seq DESC LIMIT 1)
ORDER BY x.secret_bytes DESC, x.id
