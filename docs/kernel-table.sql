-- Readable bytes 6 s after each scenario's programs have gone, as rows of a Markdown table.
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
