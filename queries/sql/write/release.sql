INSERT INTO _releases (
    run_id, guest_ns, kind, file_copy, cleared_ns, freed_stack_id, freer_depth, task_pid, task, in_interrupt,
    recoverable, forms, length, material_length, positions, copies, material, holds, cpu,
    {row_columns}
)
VALUES (
    ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,
    ?, ?, ?, ?, ?, ?, ?, ?, ?,
    {row_values}
)
