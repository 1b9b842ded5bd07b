-- Which keys the guest made from the secrets, and how many bytes of each are left at the last snapshot
WITH remains AS MATERIALIZED (
    SELECT secret, sum(length) AS bytes, min(id) AS id
    FROM residue
    WHERE run = :run AND recoverable
        AND snapshot = (SELECT name FROM snapshots WHERE run = :run ORDER BY seq DESC LIMIT 1)
    GROUP BY secret
)
SELECT k.name, k.made_from, k.used_as, coalesce(x.bytes, 0) AS bytes_left, x.id, k.born_in, k.first_used_by
FROM secrets AS k
LEFT JOIN remains AS x ON x.secret = k.name
WHERE k.run = :run AND k.made_from IS NOT NULL
ORDER BY bytes_left DESC, k.name
