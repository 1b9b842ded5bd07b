INSERT INTO _faults (
    run_id, guest_ns, kind, access, outcome, alignment, vaddr, offset, size,
    module, allocator, allocator_line, freer_module, freer, freer_line,
    stack_id, instruction, task_pid, task, secret, tainted_bytes, reached_secret, flow_id
)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
