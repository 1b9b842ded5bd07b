-- Evaluates a condition on a row that has only a run and a secret.
SELECT 0 FROM (SELECT {columns}) AS {name} WHERE (
{condition}
)
