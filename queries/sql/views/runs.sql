-- One row for each run.
CREATE VIEW runs AS
SELECT
    id AS seq,      -- The order in which runs were stored, from 1.
    name,           -- What other views call `run`.
    scenario,       -- The name of the scenario.
    description,    -- The scenario's own description.
    kernel,         -- The kernel's name, as `--kernel` takes it.
    kernel_args,    -- The kernel's command line.
    memory_mib,     -- The size of the guest's RAM, in MiB.
    versions,       -- A JSON object with the versions of linger, QEMU, the kernel and other inputs.
    seed,           -- The value of `--seed`.
    tracking,       -- The value of `--tracking`.
    CASE WHEN failure IS NULL THEN 0 ELSE 3 END AS status,  -- The exit status: 0, or 3 for no verdict.
    failure,        -- Why there is no verdict; NULL if there is one.
    ended_ns,       -- The guest time of the last thing that the run recorded.
    stored_at,      -- When the run was stored, by the host's clock, in UTC.
    records_releases,  -- 0 if an earlier linger stored the run, and so did not look for releases.
    cpu_features    -- A JSON array of the guest CPU's features, as /proc/cpuinfo names them; NULL if not known.
FROM _runs;
