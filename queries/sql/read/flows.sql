-- ?1 is a JSON array of ids.
SELECT * FROM flows WHERE id IN (SELECT value FROM json_each(?1)) ORDER BY id
