SELECT * FROM residue WHERE id = ?1
