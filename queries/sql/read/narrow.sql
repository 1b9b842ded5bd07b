-- Hides a public view behind one of the same name that shows one run.
CREATE TEMP VIEW {view} AS SELECT * FROM main.{view} WHERE {column} = {run}
