-- The recoverable rows, grouped as the view `changes` groups them.
SELECT json_group_array(x.id)
FROM residue AS x
JOIN secrets AS s ON s.run = x.run AND s.name = x.secret
WHERE x.run = ?1 AND x.recoverable
GROUP BY x.snapshot, coalesce(s.made_from, s.name), x.readable, x.owner, x.region, x.caller, x.material, s.used_as
