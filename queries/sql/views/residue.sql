-- One row for each stretch of tainted bytes with one owner and one form, in one snapshot.
CREATE VIEW residue AS
SELECT
    x.id,                    -- Unique in the store.
    r.name AS run,           -- The run's name.
    s.name AS snapshot,      -- The snapshot's name.
    x.secret,                -- The secret's name.
    x.place,                 -- 'ram', 'register', 'disk', 'nic' or 'vga'.
    x.address,               -- The physical address, or the offset in the device or register.
    x.length,                -- In bytes.
    x.content,               -- The bytes; only the first 256 of a row that is not readable.
    x.form,                  -- 'plain', 'encoded', 'transformed' or 'derived'.
    x.encoding,              -- For 'encoded': 'utf-16', 'hex', 'base64', 'url', 'scancode'...
    x.form IN ('plain', 'encoded') AS readable,  -- 1 if the secret can be read from the row.
    x.secret_bytes,          -- How many distinct bytes of the secret the row gives away.
    x.owner,                 -- 'process', 'kernel', 'file', 'free', 'device' or 'unknown'.
    x.pid,                   -- The owning process.
    x.process,               -- Its name.
    x.vaddr,                 -- The virtual address, as 16 hex digits.
    x.path,                  -- The file that the bytes belong to.
    x.region,                -- 'heap', 'stack', 'slab:NAME', 'page-cache', a register's name...
    x.state,                 -- 'live', 'freed', 'reused', 'dead-stack' or 'unknown'.
    NULL AS writer,          -- The function that last wrote the bytes. Not recorded.
    NULL AS source_line,     -- Its line. Not recorded.
    NULL AS stack,           -- Its call stack, as text. Not recorded.
    NULL AS flow_id,         -- The copy's identity across snapshots. Not recorded.
    NULL AS written_ns,      -- When the copy was made, in guest time. Not recorded.
    NULL AS overwritten_ns,  -- When it was overwritten. Not recorded.
    x.tracked,               -- 0 for a copy that only the search found: a tracking failure.
    x.tags,                  -- The shadow of `content`, byte for byte.
    x.detail,                -- What `region` leaves unsaid, such as a kernel symbol.
    x.positions              -- A JSON array: the offsets in the secret that the row gives away.
FROM _residue AS x
JOIN _snapshots AS s ON s.id = x.snapshot_id
JOIN _runs AS r ON r.id = s.run_id;
