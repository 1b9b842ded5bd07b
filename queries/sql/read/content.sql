SELECT content FROM residue WHERE id = ?1
