INSERT INTO _residue (
    snapshot_id, length, secret_bytes, positions, copies, overwritten_ns, recoverable, material, holds, cpu,
    {row_columns}
)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, {row_values})
