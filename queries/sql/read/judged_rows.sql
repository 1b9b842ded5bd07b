SELECT
    id, json_array(form) AS forms, recoverable, twins, place, region, address, length, in_program,
    owner, pid, state, writer, caller, coalesce(path, region, place) AS holder,
    material, made_from, iif(material IS NULL, 0, length) AS material_length
FROM residue WHERE run = ?1 AND snapshot = ?2
