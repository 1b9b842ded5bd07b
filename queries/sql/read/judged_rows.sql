SELECT id, form, place, region, address, length, in_program, coalesce(path, region, place) AS holder
FROM residue WHERE run = ?1 AND snapshot = ?2
