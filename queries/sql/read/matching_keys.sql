-- Evaluates a condition on the rows of keys that were found by their use, with other values in some columns.
SELECT id FROM (SELECT {columns} FROM {view} WHERE run = :run AND made_from IS NOT NULL) AS {name} WHERE (
{condition}
)
