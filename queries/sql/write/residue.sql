INSERT INTO _residue (
    snapshot_id, secret, place, address, length, form, encoding, secret_bytes, tracked,
    owner, pid, process, vaddr, path, region, state, detail,
    positions, content, tags
)
VALUES (
    ?, ?, ?, ?, ?, ?, ?, ?, ?,
    ?, ?, ?, ?, ?, ?, ?, ?,
    ?, ?, ?
)
