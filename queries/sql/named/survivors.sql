-- How many whole copies there are at each snapshot, and where
SELECT
    x.snapshot, x.secret, x.place, x.owner, x.region, x.state,
    sum(x.copies) AS copies,
    max(x.id) AS id  -- One of the rows.
FROM residue AS x
JOIN snapshots AS s ON s.run = x.run AND s.name = x.snapshot
WHERE x.run = :run AND x.copies > 0 AND x.recoverable
GROUP BY s.seq, x.secret, x.place, x.owner, x.region, x.state
ORDER BY s.seq, x.secret, copies DESC, id
