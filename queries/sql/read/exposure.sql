SELECT secret, positions FROM exposure WHERE run = ?1 AND snapshot = ?2
