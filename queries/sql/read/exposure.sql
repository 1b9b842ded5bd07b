SELECT positions FROM exposure WHERE run = ?1 AND snapshot = ?2 AND secret = ?3
