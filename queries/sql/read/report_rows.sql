-- The ?2 rows that matter most, and how many the run has.
SELECT *, count(*) OVER () AS all_rows
FROM residue
WHERE run = ?1
ORDER BY tracked, readable DESC, secret_bytes DESC, id DESC
LIMIT ?2
