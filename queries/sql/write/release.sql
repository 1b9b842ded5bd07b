INSERT INTO _releases (
    run_id, guest_ns, kind, file_copy, cleared_ns, freed_stack_id, freer_depth, task_pid, task, in_interrupt,
    recoverable, forms, secret, place, address, length, form, encoding, material, twins, copies, tracked, in_program,
    owner, pid, process, vaddr, path, region, state, detail,
    flow_id, positions, content, tags
)
VALUES (
    ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,
    ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,
    ?, ?, ?, ?, ?, ?, ?, ?,
    ?, ?, ?, ?
)
