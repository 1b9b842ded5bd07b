INSERT INTO _binaries (run_id, path, build_id, sha256) VALUES (?, ?, ?, ?)
