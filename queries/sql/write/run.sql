INSERT INTO _runs (
    name, scenario, description, kernel, kernel_args, versions, seed, tracking, failure, ended_ns
)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
