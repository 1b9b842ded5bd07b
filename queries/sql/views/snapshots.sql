-- One row for each snapshot that a run took.
CREATE VIEW snapshots AS
SELECT
    r.name AS run,  -- The run's name.
    s.seq,          -- The order in which the run took its snapshots, from 1.
    s.name,         -- What other views call `snapshot`.
    s.guest_ns,     -- Guest time since the machine was switched on.
    s.instructions, -- Guest instructions since the machine was switched on.
    s.guarded_allocations  -- How many allocations Kefence has guarded since boot.
FROM _snapshots AS s
JOIN _runs AS r ON r.id = s.run_id;
