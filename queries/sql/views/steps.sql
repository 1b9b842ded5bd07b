-- One row for each step that began. Secrets are masked in every column.
CREATE VIEW steps AS
SELECT
    r.name AS run,  -- The run's name.
    s.seq,          -- The step's number in the scenario, from 1.
    s.text,         -- The step's action, as progress and errors show it.
    s.status,       -- A command's exit status; 0 for another step that succeeded; otherwise NULL.
    s.failure,      -- Why the step failed, or NULL if it did not.
    s.started_ns,   -- The guest time at which it began.
    s.ended_ns,     -- The guest time at which it ended, or NULL if the emulator crashed.
    s.output,       -- What the command, the serial console or the server wrote.
    s.kernel_log    -- The messages that the kernel logged during the step.
FROM _steps AS s
JOIN _runs AS r ON r.id = s.run_id;
