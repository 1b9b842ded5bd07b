SELECT id FROM residue WHERE run = ?1 AND in_program
