-- The releases that a check with `forms` never counts: those of keys that were found by their use, and
-- those that held nothing but key material.
SELECT id FROM strict_releases AS x
WHERE run = ?1 AND (made_from IS NOT NULL OR length = (SELECT material_length FROM _releases WHERE id = x.id))
