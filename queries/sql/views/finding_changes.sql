-- Compares the `findings` of two runs by identity. Like `changes`, it covers the snapshots and secrets
-- that both runs have, and every pair of runs, so filter on `run_a` and `run_b`. It leaves out runs of format 6.
CREATE VIEW finding_changes AS
SELECT
    a.name AS run_a,  -- The name of the earlier run.
    b.name AS run_b,  -- The name of the later run.
    f.snapshot,       -- As in `findings`. So are the columns up to `source_line`.
    f.identity,
    f.secret,
    f.used_as,
    f.form,
    f.holder,
    f.release_kind,
    f.written_by,
    f.freed_by,
    f.source_line,
    CASE              -- 'gone', 'new', 'unchanged', or 'grown' if it has more bytes or reveals other offsets.
        WHEN f.run_id = a.id THEN 'gone'
        WHEN o.identity IS NULL THEN 'new'
        WHEN f.bytes > o.bytes OR EXISTS (
            SELECT value FROM json_each(f.positions) EXCEPT SELECT value FROM json_each(o.positions)
        ) THEN 'grown'
        ELSE 'unchanged'
    END AS change,
    iif(f.run_id = a.id, f.bytes, coalesce(o.bytes, 0)) AS bytes_a,  -- Its `bytes` in `run_a`.
    iif(f.run_id = b.id, f.bytes, 0) AS bytes_b,                     -- Its `bytes` in `run_b`.
    iif(f.run_id = a.id, coalesce(f.residue_id, f.release_id), coalesce(o.residue_id, o.release_id)) AS id_a,  -- Its largest row or release in `run_a`.
    iif(f.run_id = b.id, coalesce(f.residue_id, f.release_id), NULL) AS id_b  -- The same in `run_b`.
FROM _runs AS a
JOIN _runs AS b ON b.id != a.id AND a.records_releases AND b.records_releases
JOIN _findings AS f ON f.run_id IN (a.id, b.id) AND f.seq = 0
LEFT JOIN _findings AS o
    ON o.run_id = a.id + b.id - f.run_id AND o.seq = 0 AND o.identity = f.identity AND o.snapshot IS f.snapshot
WHERE (f.run_id = b.id OR o.identity IS NULL)
    AND EXISTS (SELECT 1 FROM _secrets WHERE run_id = a.id + b.id - f.run_id AND name = f.secret)
    AND (f.snapshot IS NULL OR EXISTS (
        SELECT 1 FROM _snapshots WHERE run_id = a.id + b.id - f.run_id AND name IN (
            f.snapshot,
            -- A clean child or script has no snapshot, so it is enough that the other run has the step's `exit`.
            replace(replace(f.snapshot, 'child-exit', 'exit'), 'script-exit', 'exit')
        )
    ));
