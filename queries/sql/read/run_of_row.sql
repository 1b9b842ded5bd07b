SELECT run FROM residue WHERE id = ?1
