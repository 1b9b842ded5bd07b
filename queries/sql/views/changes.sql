-- Compares two runs. It has one row for each kind of residue in either run, for the snapshots and
-- secrets that both runs have. A `child-exit` snapshot counts even if only one run has it. The view
-- covers every pair of runs, so filter on `run_a` and `run_b`.
CREATE VIEW changes AS
SELECT
    a.name AS run_a,      -- The name of the earlier run.
    b.name AS run_b,      -- The name of the later run.
    s.name AS snapshot,   -- The snapshot's name.
    kb.name AS secret,    -- The secret's name. A key that was found by its use is listed under its `made_from`.
    x.form IN ('plain', 'encoded') AS readable,  -- 1 if the secret can be read from the rows.
    x.owner,              -- The rows' `owner`, as in `residue`.
    x.region,             -- The rows' `region`.
    coalesce(k.caller, w.device) AS caller,  -- The rows' `caller`.
    CASE                  -- 'gone', 'new', 'unchanged', or 'grown' if a row exposes more of the secret.
        WHEN min(s.run_id = a.id) THEN 'gone'
        WHEN min(s.run_id = b.id) THEN 'new'
        WHEN max(x.secret_bytes * (s.run_id = b.id))
            > max(x.secret_bytes * (s.run_id = a.id)) THEN 'grown'
        ELSE 'unchanged'
    END AS change,
    sum(x.length * (s.run_id = a.id)) AS bytes_a,  -- The total length of the rows in `run_a`.
    sum(x.length * (s.run_id = b.id)) AS bytes_b,  -- The total length of the rows in `run_b`.
    min(CASE WHEN s.run_id = a.id THEN x.id END) AS id_a,  -- One such row in `run_a`, for `linger why`.
    min(CASE WHEN s.run_id = b.id THEN x.id END) AS id_b,  -- One such row in `run_b`.
    coalesce(x.recoverable, x.form IN ('plain', 'encoded')) AS recoverable,  -- The rows' `recoverable`.
    x.material,           -- The rows' `material`.
    own.used_as           -- For the rows of such keys, what they were used as. Otherwise NULL.
FROM _runs AS a
JOIN _runs AS b ON b.id != a.id
JOIN _snapshots AS s ON s.run_id IN (a.id, b.id) AND EXISTS (
    SELECT 1 FROM _snapshots AS other
    WHERE other.run_id = iif(s.run_id = a.id, b.id, a.id) AND other.name IN (
        s.name,
        -- A clean child has no snapshot, so it is enough that the other run has the step's `exit`.
        iif(instr(s.name, 'child-exit'), substr(s.name, 1, instr(s.name, 'child-exit') - 1) || 'exit', NULL)
    )
)
JOIN _residue AS x ON x.snapshot_id = s.id
JOIN _secrets AS own ON own.run_id = s.run_id AND own.name = x.secret
JOIN _secrets AS ka ON ka.run_id = a.id AND ka.name = coalesce(own.made_from, own.name)
JOIN _secrets AS kb ON kb.run_id = b.id AND kb.name = ka.name
LEFT JOIN _flows AS f ON f.id = x.flow_id
LEFT JOIN _flows AS o ON o.id = coalesce(f.original_id, f.id)
LEFT JOIN _writers AS w ON w.id = o.writer_id
LEFT JOIN _stacks AS k ON k.id = w.stack_id
GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 14, 15, 16;
