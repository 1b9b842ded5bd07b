-- Ethernet frames that the guest sent with tainted bytes in them
SELECT
    p.seq AS frame,
    round(p.guest_ns / 1e9, 6) AS seconds,
    p.length,
    p.tainted_bytes,
    -- For `linger why --flow`: the latest copy that was in the card's buffer when it sent the frame.
    -- Unmixed copies are preferred, since a mixed one is usually just the checksum.
    (
        SELECT f.id FROM flows AS f
        WHERE f.run = p.run AND f.medium = 'nic' AND f.region = 'tx-buffer'
            AND f.written_ns <= p.guest_ns AND coalesce(f.overwritten_ns >= p.guest_ns, 1)
        ORDER BY f.mixed, f.id DESC LIMIT 1
    ) AS flow_id
FROM packets AS p
WHERE p.run = :run AND p.direction = 'out' AND p.tainted_bytes > 0
ORDER BY p.seq
