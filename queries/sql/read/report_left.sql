-- The rows that tracking missed, and those that give a secret away at the snapshot ?2.
SELECT * FROM residue
WHERE run = ?1 AND (NOT tracked OR snapshot = ?2 AND recoverable AND NOT agent_pipe)
ORDER BY secret_bytes DESC, id
