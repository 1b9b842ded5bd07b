SELECT kernel_args, versions, seed, tracking, stored_at FROM runs WHERE name = ?1
