SELECT
    process,
    printf('%.1f', written / 1e6) AS "MB written",
    printf('%.2f ± %.2f', ideal_mean_ns / 1e9, ideal_deviation_ns / 1e9) AS "ideal, s",
    printf('%.2f ± %.2f', secure_mean_ns / 1e9, secure_deviation_ns / 1e9) AS "secure, s",
    printf('%.2f ± %.2f', natural_mean_ns / 1e9, natural_deviation_ns / 1e9) AS "natural, s",
    (written - overwritten) / 1000 AS "kB never overwritten",
    holes / 1000 AS "kB of holes"
FROM lifetimes
WHERE site IS NULL
