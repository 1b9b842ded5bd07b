SELECT run FROM flows WHERE id = ?1
