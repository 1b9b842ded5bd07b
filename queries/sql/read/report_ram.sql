SELECT id, address, length, readable, owner
FROM residue
WHERE run = ?1 AND snapshot = ?2 AND place = 'ram'
ORDER BY secret_bytes, id
