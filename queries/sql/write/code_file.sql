INSERT OR IGNORE INTO _code_files (run_id, key, path, build_id, debug_link, debug_link_crc, package, original)
VALUES (?, ?, ?, ?, ?, ?, ?, ?)
