-- One row for each range of tainted bytes with one owner and one form, in one snapshot.
CREATE VIEW residue AS
SELECT
    x.id,                    -- Unique in the store.
    r.name AS run,           -- The run's name.
    s.name AS snapshot,      -- The snapshot's name.
    x.secret,                -- The secret's name.
    x.place,                 -- 'ram', 'register', 'disk', 'nic' or 'vga'.
    x.address,               -- The physical address, or the offset in the device or register.
    x.length,                -- The row's length in bytes.
    x.content,               -- The bytes. A row that is not readable keeps only its first 256.
    x.form,                  -- 'plain', 'encoded', 'transformed' or 'derived'.
    x.encoding,              -- For 'encoded': 'utf-16', 'hex', 'base64', 'url', 'scancode'...
    x.form IN ('plain', 'encoded') AS readable,  -- 1 if the secret can be read from the row.
    x.secret_bytes,          -- How many distinct bytes of the secret the row exposes.
    x.owner,                 -- 'process', 'kernel', 'file', 'free', 'device' or 'unknown'.
    x.pid,                   -- The id of the owning process.
    x.process,               -- The name of the owning process.
    x.vaddr,                 -- The virtual address, as 16 hex digits.
    x.path,                  -- The file that the bytes belong to.
    x.region,                -- 'heap', 'stack', 'slab:NAME', 'page-cache', a register's name...
    x.state,                 -- 'live', 'freed', 'reused', 'dead-stack' or 'unknown'.
    coalesce(k.writer, w.device) AS writer,  -- The function or device that last wrote the bytes.
    k.source_line,           -- The writer's 'FILE:LINE', if it has debug information.
    k.text AS stack,         -- The writer's call stack, innermost first, with ' < ' between functions.
    x.flow_id,               -- The last write's `id` in `flows`, which identifies the copy across snapshots.
    f.written_ns,            -- The guest time of the last write.
    x.overwritten_ns,        -- When its last flow was overwritten; NULL if one was left at the end.
    coalesce(k.caller, w.device) AS caller,  -- The innermost function that is not a copy routine such as memcpy.
    w.instruction,           -- The instruction that wrote the bytes, disassembled.
    x.tracked,               -- 0 if tracking missed the copy, and only the search for the secret's value found it.
    x.tags,                  -- The taint tag of each byte of `content`.
    x.detail,                -- More about the location, such as a kernel symbol or a file offset.
    x.positions,             -- A JSON array of the offsets in the secret that the row exposes.
    x.copies,                -- How many whole copies of the secret it contains; at most 1 if it is encoded.
    x.in_program,            -- 1 if the latest `exec` step's program holds the bytes, or held them and freed them.
    (SELECT text FROM _stacks WHERE id = f.freed_stack_id) AS freed_by,  -- The call stack that freed the bytes.
    coalesce(x.recoverable, x.form IN ('plain', 'encoded')) AS recoverable,  -- 1 if the row gives back the secret, or a key made from it.
    x.material,              -- What a row that is recoverable but not readable is.
    x.twins,                 -- 'same', 'chance', 'differs' or 'public'; NULL if it was not compared with a twin.
    o.id AS writer_flow_id,  -- The flow that `writer` describes: `flow_id`, or its original if it is a relocation.
    x.holds,                 -- What the row holds, in words. Every row with `material` has this.
    (SELECT made_from FROM _secrets WHERE run_id = r.id AND name = x.secret) AS made_from,  -- As in `secrets`.
    x.process_strings,       -- 'arguments' or 'environment', if the bytes are in those of a process.
    x.agent_pipe,            -- 1 if linger's agent left the bytes in the pipe that carried a step's `stdin`.
    k.caller_line,           -- The caller's 'FILE:LINE', if it has debug information.
    x.cpu,                   -- The CPU whose register, per-CPU data or interrupt stack holds the bytes, from 0.
    w.cpu AS writer_cpu      -- The CPU that wrote the bytes; NULL if a device did.
FROM _residue AS x
JOIN _snapshots AS s ON s.id = x.snapshot_id
JOIN _runs AS r ON r.id = s.run_id
LEFT JOIN _flows AS f ON f.id = x.flow_id
LEFT JOIN _flows AS o ON o.id = coalesce(f.original_id, f.id)
LEFT JOIN _writers AS w ON w.id = o.writer_id
LEFT JOIN _stacks AS k ON k.id = w.stack_id;
