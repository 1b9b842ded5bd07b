-- The flow ?1, its parent, that flow's parent, and so on.
WITH RECURSIVE chain (id) AS (
    SELECT ?1
    UNION ALL
    SELECT parent FROM _flows JOIN chain USING (id) WHERE parent IS NOT NULL
)
SELECT
    f.id, f.written_ns, f.overwritten_ns, w.device,
    -- A secret that is born at a function's return is charged to the call, and not to the instruction of that time.
    iif(p.medium = 'program', NULL, w.pc) AS pc
FROM chain
JOIN _flows AS f USING (id)
JOIN _writers AS w ON w.id = f.writer_id
LEFT JOIN _flows AS p ON p.id = f.parent
ORDER BY f.id DESC
