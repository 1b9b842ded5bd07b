-- Some of the distinct holders of the rows in the JSON array ?1.
SELECT DISTINCT {columns} FROM {view} WHERE id IN (SELECT value FROM json_each(?1)) LIMIT 64
