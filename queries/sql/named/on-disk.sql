-- Every tainted range on a disk, readable or not, with its file
SELECT id, snapshot, secret, path, region, state, address, length, form, secret_bytes
FROM residue
WHERE run = :run AND place = 'disk'
ORDER BY readable DESC, id
