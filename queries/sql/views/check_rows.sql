-- One row for each row of `residue` that a check found. For `expect = "none"`, these failed the check.
CREATE VIEW check_rows AS
SELECT
    r.name AS run,  -- The run's name.
    c.seq,          -- The check's `seq` in `checks`.
    c.residue_id,   -- The row's `id` in `residue`.
    (SELECT holds FROM _residue WHERE id = c.residue_id) AS holds  -- As in `residue`.
FROM _check_rows AS c
JOIN _runs AS r ON r.id = c.run_id;
