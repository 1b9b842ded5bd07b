INSERT INTO _residue (
    snapshot_id, secret, place, address, length, form, encoding, secret_bytes, copies, tracked, in_program,
    owner, pid, process, vaddr, path, region, state, detail,
    flow_id, overwritten_ns, positions, content, tags,
    recoverable, material, twins
)
VALUES (
    ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,
    ?, ?, ?, ?, ?, ?, ?, ?,
    ?, ?, ?, ?, ?,
    ?, ?, ?
)
