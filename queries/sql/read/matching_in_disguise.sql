-- Evaluates a condition on the rows in the agent's pipe, with other values in some columns.
SELECT id FROM (SELECT {columns} FROM {view} WHERE run = :run AND agent_pipe) AS {name} WHERE (
{condition}
)
