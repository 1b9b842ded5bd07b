SELECT name FROM runs ORDER BY seq
