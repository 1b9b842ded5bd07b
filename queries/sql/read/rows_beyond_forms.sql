-- The rows that a check with `forms` never counts: those of keys that were found by their use, and key
-- material that has no taint.
SELECT id FROM residue
WHERE run = ?1 AND (made_from IS NOT NULL OR material IS NOT NULL AND tags = zeroblob(length(tags)))
