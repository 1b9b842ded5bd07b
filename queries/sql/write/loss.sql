INSERT INTO _losses (run_id, kind, count) VALUES (?, ?, ?)
ON CONFLICT (run_id, kind) DO UPDATE SET count = count + excluded.count
