-- One row for each row of `residue` that a check found: for `expect = "none"`, what failed it.
CREATE VIEW check_rows AS
SELECT
    r.name AS run,  -- The run's name.
    c.seq,          -- That of the check, in `checks`.
    c.residue_id    -- The row's `id`.
FROM _check_rows AS c
JOIN _runs AS r ON r.id = c.run_id;
