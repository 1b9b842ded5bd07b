-- Every tainted range on a disk, recoverable or not, with its file
SELECT id, snapshot, secret, path, region, state, address, length, form, secret_bytes, holds
FROM residue
WHERE run = :run AND place = 'disk'
ORDER BY recoverable DESC, id
