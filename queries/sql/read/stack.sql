SELECT * FROM _frames WHERE stack_id = ?1 ORDER BY depth
