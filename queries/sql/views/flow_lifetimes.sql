-- How long each flow stayed in memory, in a register or on a device that keeps bytes.
CREATE VIEW flow_lifetimes AS
SELECT
    r.name AS run,     -- The run's name.
    f.id AS flow_id,   -- The flow's `id` in `flows`.
    f.written_ns,      -- When the copy was made, in guest time.
    f.overwritten_ns,  -- When its last byte was overwritten; NULL if some were left at the end.
    coalesce(f.overwritten_ns, r.ended_ns) - f.written_ns AS lifetime_ns,  -- Until it was overwritten or the run ended.
    (
        SELECT max(x.form IN ('plain', 'encoded'))
        FROM _residue_flows AS l
        JOIN _residue AS x ON x.id = l.residue_id
        WHERE l.flow_id = f.id
    ) AS readable,     -- 1 if a snapshot saw it in a readable row, 0 if only in other rows, NULL if none saw it.
    (
        SELECT max(coalesce(x.recoverable, x.form IN ('plain', 'encoded')))
        FROM _residue_flows AS l
        JOIN _residue AS x ON x.id = l.residue_id
        WHERE l.flow_id = f.id
    ) AS recoverable   -- The same for recoverable rows, which include key material.
FROM _flows AS f
JOIN _runs AS r ON r.id = f.run_id
WHERE f.medium NOT IN ('keyboard', 'serial', 'agent', 'program');
