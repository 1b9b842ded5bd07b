INSERT INTO _flows (
    id, run_id, secret, parent, medium, address, length, positions, mixed, folded,
    written_ns, overwritten_ns, writer_id, freed_stack_id,
    owner, pid, process, vaddr, path, region, detail,
    relocation, original_id
)
VALUES (
    ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,
    ?, ?, ?, ?,
    ?, ?, ?, ?, ?, ?, ?,
    ?, ?
)
