-- The ?2 rows that expose most, with untracked ones first, and the number of rows in the run.
SELECT *, count(*) OVER () AS total
FROM residue
WHERE run = ?1
ORDER BY tracked, recoverable DESC, secret_bytes DESC, id DESC
LIMIT ?2
