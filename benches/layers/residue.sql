-- The readable bytes in each program, by where they lie and by its layers.
SELECT
    substr(run, 1, instr(run, '-') - 1) AS program, region, state,
    sum(length * (run LIKE '%-none')) AS "none",
    sum(length * (run LIKE '%-heap')) AS heap,
    sum(length * (run LIKE '%-stack')) AS stack,
    sum(length * (run LIKE '%-periodic')) AS periodic,
    sum(length * (run LIKE '%-all')) AS "all"
FROM residue
WHERE readable AND process IN ('apache2', 'emacs')
GROUP BY 1, 2, 3
