-- Recoverable bytes at each snapshot, by the function that asked for the copy
SELECT
    x.snapshot, x.secret, x.caller,
    count(*) AS rows,
    sum(x.length) AS bytes,
    max(x.secret_bytes) AS secret_bytes,
    x.id  -- The row that exposes most of the secret.
FROM residue AS x
JOIN snapshots AS s ON s.run = x.run AND s.name = x.snapshot
WHERE x.run = :run AND x.recoverable
GROUP BY s.seq, x.secret, x.caller
ORDER BY s.seq, x.secret, bytes DESC, x.caller
