-- One row for each kind of thing that a run could not model, check or record.
CREATE VIEW losses AS
SELECT
    r.name AS run,  -- The run's name.
    l.kind,         -- A fixed text; `linger where` explains it in plain words.
    l.count         -- How often it happened.
FROM _losses AS l
JOIN _runs AS r ON r.id = l.run_id;
