-- Counts whole copies by snapshot and kind of place. Shared memory counts once for each process.
SELECT snapshot, place, owner, region, state, sum(copies) AS copies
FROM residue
WHERE run = ?1 AND copies > 0 AND recoverable
GROUP BY snapshot, place, owner, region, state
