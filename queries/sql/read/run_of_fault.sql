SELECT run FROM faults WHERE id = ?1
