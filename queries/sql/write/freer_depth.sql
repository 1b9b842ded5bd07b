UPDATE _releases SET freer_depth = ?2 WHERE id = ?1
