SELECT c.* FROM _code_files AS c JOIN _runs AS r ON r.id = c.run_id WHERE r.name = ?1 ORDER BY c.path
