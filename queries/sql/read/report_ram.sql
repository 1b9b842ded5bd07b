SELECT id, address, length, recoverable, owner
FROM residue
WHERE run = ?1 AND snapshot = ?2 AND place = 'ram'
ORDER BY secret_bytes, id
