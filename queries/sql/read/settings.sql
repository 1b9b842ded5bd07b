SELECT kernel_args, tracking, stored_at FROM runs WHERE name = ?1
