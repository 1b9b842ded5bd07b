-- One row for each program or library that was on a call stack which loaded or stored a secret.
CREATE VIEW binaries AS
SELECT
    r.name AS run,  -- The run's name.
    b.path,         -- The file's path in the guest, which `frames` calls `object`.
    b.build_id,     -- Its build ID in hexadecimal; NULL if it has none.
    b.sha256        -- The SHA-256 of the whole file; NULL if linger could not read it.
FROM _binaries AS b
JOIN _runs AS r ON r.id = b.run_id;
