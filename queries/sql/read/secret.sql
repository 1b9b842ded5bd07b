SELECT * FROM secrets WHERE run = ?1 AND name = ?2
