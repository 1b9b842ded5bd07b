SELECT versions, seed, coalesce(cpu_features, '[]') AS cpu_features FROM runs WHERE name = ?1
