-- How much of each secret could be pieced together from the whole machine, in each snapshot.
CREATE VIEW exposure AS
SELECT
    r.name AS run,       -- The run's name.
    s.name AS snapshot,  -- The snapshot's name.
    e.secret,            -- The secret's name.
    e.secret_bytes,      -- How many of the secret's bytes are readable, or follow from key material.
    e.total_bytes,       -- The secret's length.
    e.positions,         -- A JSON array: the offsets of those bytes, from 0.
    e.entered            -- 0 if the secret had not entered the machine yet.
FROM _exposure AS e
JOIN _snapshots AS s ON s.id = e.snapshot_id
JOIN _runs AS r ON r.id = s.run_id;
