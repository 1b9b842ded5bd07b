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
    coalesce(k.writer, w.device) AS writer,  -- The function or device that last wrote the bytes.
    k.source_line,           -- The writer's 'FILE:LINE', where there is DWARF.
    k.text AS stack,         -- Its call stack, innermost first, with ' < ' between functions.
    x.flow_id,               -- That last write in `flows`: the copy's identity across snapshots.
    f.written_ns,            -- When it happened, in guest time.
    x.overwritten_ns,        -- When the last of the row's flows went; NULL if one outlasted the run.
    coalesce(k.caller, w.device) AS caller,  -- The first function that is not a copy routine.
    w.instruction,           -- The instruction that wrote, disassembled.
    x.tracked,               -- 0 for a copy that only the search found: a tracking failure.
    x.tags,                  -- The shadow of `content`, byte for byte.
    x.detail,                -- What `region` leaves unsaid, such as a kernel symbol.
    x.positions,             -- A JSON array: the offsets in the secret that the row gives away.
    x.copies,                -- How many times the whole secret stands in it; at most 1 if it is encoded.
    x.in_program,            -- 1 if it is held, or was given back, by the latest `exec` step's program.
    (SELECT text FROM _stacks WHERE id = f.freed_stack_id) AS freed_by  -- The stack of the call that freed it.
FROM _residue AS x
JOIN _snapshots AS s ON s.id = x.snapshot_id
JOIN _runs AS r ON r.id = s.run_id
LEFT JOIN _flows AS f ON f.id = x.flow_id
LEFT JOIN _writers AS w ON w.id = f.writer_id
LEFT JOIN _stacks AS k ON k.id = w.stack_id;
