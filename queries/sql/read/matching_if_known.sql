-- Evaluates a condition on the rows in the JSON array ?1, with other values in some of their columns.
SELECT id, (
{condition}
) IS {outcome}
FROM (SELECT {columns} FROM {view} WHERE id IN (SELECT value FROM json_each(?1))) AS {name}
