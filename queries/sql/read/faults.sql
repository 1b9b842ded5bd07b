SELECT id FROM faults WHERE run = ?1 ORDER BY id
