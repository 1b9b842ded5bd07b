DELETE FROM _frames WHERE stack_id = ?1
