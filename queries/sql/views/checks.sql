-- One row for each of a run's `[[checks]]`.
CREATE VIEW checks AS
SELECT
    r.name AS run,    -- The run's name.
    c.seq,            -- The check's position in the scenario, from 1.
    c.snapshot,       -- The snapshot that it looks at (its `at`).
    c.view,           -- 'residue', 'releases' or 'faults'. A check on faults counts no bytes.
    c.expect,         -- 'some' or 'none'.
    c.condition,      -- The check's `where`; NULL if it has none.
    c.verdict,        -- 'pass', 'fail', 'no-verdict', or 'skipped' if it is for another kernel or layer.
    c.found_bytes,    -- Bytes that the check counts and that no allowance excuses.
    c.allowed_bytes,  -- Bytes that the check counts and that an allowance excuses.
    c.other_bytes,    -- Other tainted bytes, which the check does not count. Key material is not among them.
    c.message,        -- The reason for the verdict, and any allowance that is unused or exceeded.
    c.name AS check_name  -- The check's `name`; NULL if it has none.
FROM _checks AS c
JOIN _runs AS r ON r.id = c.run_id;
