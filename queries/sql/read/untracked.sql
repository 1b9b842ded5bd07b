SELECT id, snapshot, secret, place, address, length
FROM residue
WHERE run = ?1 AND tracked = 0
ORDER BY id
