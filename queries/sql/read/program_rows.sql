SELECT id FROM {view} WHERE run = ?1 AND in_program
