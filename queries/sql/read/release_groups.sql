-- One release for each group of similar ones, up to the snapshot ?2 or in the whole run if that is NULL.
SELECT * FROM (
    SELECT
        *, '' AS snapshot,
        count(*) OVER alike AS count,
        sum(cleared_ns IS NULL) OVER alike AS uncleared,
        max(cleared_ns - guest_ns) OVER alike AS longest_ns,
        row_number() OVER (alike ORDER BY secret_bytes DESC, length DESC, id) AS rank
    FROM releases
    WHERE run = ?1
        AND (?2 IS NULL OR guest_ns <= (SELECT guest_ns FROM snapshots WHERE run = ?1 AND name = ?2))
    WINDOW alike AS (PARTITION BY secret, kind, freer, source_line, owner, process, region, in_program, material, agent_pipe)
)
WHERE rank = 1
ORDER BY in_program DESC, secret_bytes DESC, count DESC, id
