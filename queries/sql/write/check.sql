INSERT INTO _checks (
    run_id, seq, snapshot, expect, condition,
    verdict, found_bytes, allowed_bytes, other_bytes, message
)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
