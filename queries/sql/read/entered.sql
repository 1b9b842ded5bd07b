SELECT secret, entered FROM exposure WHERE run = ?1 AND snapshot = ?2
