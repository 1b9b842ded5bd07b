-- All that a run could not model, check or keep.
CREATE VIEW losses AS
SELECT
    r.name AS run,  -- The run's name.
    l.kind,         -- What was lost.
    l.count         -- How often.
FROM _losses AS l
JOIN _runs AS r ON r.id = l.run_id;
