-- This must work on a store of any format.
SELECT name FROM runs
