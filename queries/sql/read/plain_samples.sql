-- Some of the exact copies of a secret that a run has found.
SELECT content, tags FROM residue WHERE run = ?1 AND secret = ?2 AND form = 'plain' AND tracked
UNION ALL
SELECT content, tags FROM releases WHERE run = ?1 AND secret = ?2 AND form = 'plain' AND tracked
LIMIT 64
