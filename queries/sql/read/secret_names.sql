SELECT name FROM secrets WHERE run = ?1
