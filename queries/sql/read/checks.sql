SELECT * FROM checks WHERE run = ?1 ORDER BY seq
