SELECT kind, count FROM losses WHERE run = ?1 ORDER BY count DESC, kind
