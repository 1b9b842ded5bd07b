SELECT * FROM faults WHERE id = ?1
