SELECT * FROM lifetimes WHERE run = ?1 ORDER BY site IS NOT NULL, written DESC, site LIMIT ?2
