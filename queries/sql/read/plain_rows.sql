SELECT content, tags FROM residue WHERE run = ?1 AND snapshot = ?2 AND secret = ?3 AND form = 'plain' AND recoverable
