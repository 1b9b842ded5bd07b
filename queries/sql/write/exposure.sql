INSERT INTO _exposure (snapshot_id, secret, secret_bytes, total_bytes, positions, entered)
VALUES (?, ?, ?, ?, ?, ?)
