SELECT residue.* FROM check_rows JOIN residue ON residue.id = residue_id
WHERE check_rows.run = ?1 AND seq = ?2
ORDER BY secret_bytes DESC, id
