-- The ?2 rows that matter most, and the number of rows in the run.
SELECT x.*, first.fails, first.total
FROM (
    SELECT id, tracked, recoverable, secret_bytes, count(*) OVER () AS total, id IN (
        SELECT residue_id FROM check_rows JOIN checks USING (run, seq) WHERE run = ?1 AND verdict = 'fail'
    ) AS fails
    FROM residue
    WHERE run = ?1
    ORDER BY tracked, fails DESC, recoverable DESC, secret_bytes DESC, id DESC
    LIMIT ?2
) AS first
JOIN residue AS x USING (id)
ORDER BY first.tracked, first.fails DESC, first.recoverable DESC, first.secret_bytes DESC, id DESC
