SELECT id, form, place, region, address, length, in_program
FROM residue WHERE run = ?1 AND snapshot = ?2
