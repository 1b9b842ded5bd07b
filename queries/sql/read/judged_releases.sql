-- The releases up to the snapshot ?2. If the run has a snapshot ?3, only those that came after it.
-- With ?4, only those of files' private copies.
SELECT
    id, (SELECT forms FROM _releases WHERE id = x.id) AS forms, recoverable, twins, length, in_program,
    owner, pid, state, writer, caller, coalesce(path, region, place) AS holder,
    material, made_from, (SELECT material_length FROM _releases WHERE id = x.id) AS material_length
FROM strict_releases AS x
WHERE run = ?1
    AND (file_copy OR NOT ?4)
    AND guest_ns <= (SELECT guest_ns FROM snapshots WHERE run = ?1 AND name = ?2)
    AND guest_ns > coalesce((SELECT guest_ns FROM snapshots WHERE run = ?1 AND name = ?3), -1)
