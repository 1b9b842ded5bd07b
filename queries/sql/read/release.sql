SELECT *, '' AS snapshot FROM strict_releases WHERE id = ?1
