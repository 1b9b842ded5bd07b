SELECT * FROM binaries WHERE run = ?1 ORDER BY path, sha256
