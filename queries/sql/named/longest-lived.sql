-- The 20 recoverable copies that lasted longest, from write to overwrite or the run's end
SELECT
    max(x.id) AS id,  -- The row from the last snapshot that saw the copy. The other columns come from it.
    x.secret, x.place, x.process, x.region, x.secret_bytes, x.caller,
    round((coalesce(x.overwritten_ns, r.ended_ns) - x.written_ns) / 1e9, 6) AS seconds,
    x.overwritten_ns IS NULL AS outlasted_run,
    x.holds
FROM residue AS x
JOIN runs AS r ON r.name = x.run
WHERE x.run = :run AND x.recoverable AND x.flow_id IS NOT NULL
GROUP BY x.flow_id
ORDER BY seconds DESC, id
LIMIT 20
