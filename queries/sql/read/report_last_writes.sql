-- The recoverable rows, grouped by where their last write went and who asked for it.
SELECT
    f.medium, f.owner, f.process, f.pid, f.path, f.region, f.caller,
    json_group_array(x.id) AS ids,
    max(x.snapshot = ?2) AS remains
FROM residue AS x
JOIN flows AS f ON f.id = x.flow_id
WHERE x.run = ?1 AND x.recoverable
GROUP BY 1, 2, 3, 4, 5, 6, 7
