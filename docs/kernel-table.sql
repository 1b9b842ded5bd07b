-- Prints the rows of the Markdown table in secure-deallocation.md, for update-kernel-table.sh.
-- Each row counts the readable bytes that are left 6 s after a scenario's programs have exited.
WITH left_over AS (
    SELECT
        scenario,
        iif(kernel_args LIKE '%init_on_free=1%', 'init_on_free', kernel) AS kernel,
        coalesce(region, place) AS region,
        length
    FROM runs
    LEFT JOIN residue ON run = name AND readable
        AND snapshot = CASE scenario WHEN 'apache-login' THEN 'exited' WHEN 'emacs-su' THEN 'quit' ELSE 'after' END
)
SELECT printf(
    '| `%s` | %d | %d | %d | %s |',
    scenario,
    total(length) FILTER (WHERE kernel = 'stock'),
    total(length) FILTER (WHERE kernel = 'init_on_free'),
    total(length) FILTER (WHERE kernel = 'secure'),
    replace(group_concat(DISTINCT region) FILTER (WHERE kernel = 'init_on_free'), ',', ', ')
) AS row
FROM left_over
GROUP BY scenario
ORDER BY scenario
