SELECT id, freed_stack_id, kind FROM _releases WHERE run_id = (SELECT id FROM _runs WHERE name = ?1)
