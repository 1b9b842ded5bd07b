-- One row for each Ethernet frame that the NE2000 network card sent or received.
CREATE VIEW packets AS
SELECT
    r.name AS run,                -- The run's name.
    p.seq,                        -- The frame's number in the run and in its pcap, from 1.
    p.guest_ns,                   -- Guest time since the machine was switched on.
    p.direction,                  -- 'in' to the guest, or 'out' of it.
    length(p.content) AS length,  -- The frame's length in bytes.
    p.tainted_bytes,              -- How many of the frame's bytes are tainted.
    p.content,                    -- The frame's bytes.
    p.tainted                     -- For each byte of `content`, 1 if it is tainted, else 0.
FROM _packets AS p
JOIN _runs AS r ON r.id = p.run_id;
