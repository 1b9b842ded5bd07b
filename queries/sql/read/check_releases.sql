SELECT x.*, '' AS snapshot FROM check_releases AS c JOIN strict_releases AS x ON x.id = c.release_id
WHERE c.run = ?1 AND c.seq = ?2
ORDER BY x.secret_bytes DESC, x.id
