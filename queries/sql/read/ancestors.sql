-- The flows in the JSON array ?1, and all the flows that they were copied from.
WITH RECURSIVE ancestors (id) AS (
    SELECT value FROM json_each(?1)
    UNION
    SELECT parent FROM _flows JOIN ancestors USING (id) WHERE parent IS NOT NULL
)
SELECT id FROM ancestors
