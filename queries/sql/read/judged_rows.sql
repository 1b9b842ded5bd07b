SELECT id, form, place, region, address, length FROM residue WHERE run = ?1 AND snapshot = ?2
