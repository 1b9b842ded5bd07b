-- The releases of the flows in the JSON array ?1, and of the originals of those that are relocations.
WITH RECURSIVE copies (id) AS (
    SELECT value FROM json_each(?1)
    UNION
    SELECT parent FROM _flows JOIN copies USING (id) WHERE relocation
)
SELECT *, '' AS snapshot FROM strict_releases
WHERE id IN (SELECT release_id FROM _release_flows WHERE flow_id IN copies)
ORDER BY guest_ns, id
