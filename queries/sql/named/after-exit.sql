-- What is still recoverable at the last snapshot, and which task left it there
SELECT
    x.id, x.secret, x.place, x.owner, x.region, x.state, x.secret_bytes,
    -- A LEFT JOIN would make SQLite compute the whole view.
    (SELECT iif(in_interrupt, 'an interrupt', task) FROM flows WHERE id = x.flow_id) AS left_by,
    x.caller, x.holds
FROM residue AS x
WHERE x.run = :run AND x.recoverable
    AND x.snapshot = (SELECT name FROM snapshots WHERE run = :run ORDER BY seq DESC LIMIT 1)
ORDER BY x.secret_bytes DESC, x.id
