-- One row for each release that a check found. For `expect = "none"`, these failed the check.
CREATE VIEW check_releases AS
SELECT
    r.name AS run,  -- The run's name.
    c.seq,          -- The check's `seq` in `checks`.
    c.release_id,   -- The release's `id` in `releases`, or in `strict_releases` for a strict check.
    (SELECT holds FROM _releases WHERE id = c.release_id) AS holds  -- As in `releases`.
FROM _check_releases AS c
JOIN _runs AS r ON r.id = c.run_id;
