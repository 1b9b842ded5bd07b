SELECT *, '' AS snapshot FROM releases WHERE run = ?1 AND in_program ORDER BY secret_bytes DESC, id
