-- One row for each run.
CREATE VIEW runs AS
SELECT
    id AS seq,      -- The order in which runs were stored, from 1.
    name,           -- What other views call `run`.
    scenario,       -- The name of the scenario.
    description,    -- The scenario's own description.
    kernel,         -- The kernel's name, as `--kernel` takes it.
    kernel_args,    -- The kernel's command line.
    memory_mib,     -- The guest's RAM.
    versions,       -- A JSON object: the versions of linger, QEMU and the kernel.
    seed,           -- What `--seed` was.
    tracking,       -- What `--tracking` was.
    CASE WHEN failure IS NULL THEN 0 ELSE 3 END AS status,  -- The exit status; 3 is no verdict.
    failure,        -- Why there is no verdict; NULL if there is one.
    ended_ns,       -- The guest time of the last thing that the run recorded.
    stored_at       -- The host's time, in UTC.
FROM _runs;
