INSERT INTO _runs (
    name, scenario, description, kernel, kernel_args, memory_mib, versions, seed, tracking, failure,
    ended_ns, invocation, fingerprints, cpu_features, records_releases
)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1)
