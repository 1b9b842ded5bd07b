-- One secret's rows in one snapshot, which `linger where` then groups.
SELECT
    id, tracked, readable, recoverable, material, twins,
    place, owner, process, pid, path, region, state, form, encoding,
    address, length, positions, writer, caller
FROM residue
WHERE run = ?1 AND snapshot = ?2 AND secret = ?3
ORDER BY id
