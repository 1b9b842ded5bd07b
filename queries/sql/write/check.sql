INSERT INTO _checks (
    run_id, seq, snapshot, view, expect, condition,
    verdict, found_bytes, allowed_bytes, other_bytes, message, name
)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
