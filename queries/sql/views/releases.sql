-- One row for each time that memory was given back with recoverable bytes in it. If it held several
-- ranges of them, the columns from `place` on describe the range that exposes most of the secret.
CREATE VIEW releases AS
SELECT
    x.id,                    -- Unique among the store's releases.
    r.name AS run,           -- The run's name.
    x.guest_ns,              -- When the memory was given back, in guest time.
    x.kind,                  -- 'free', 'realloc', 'munmap', 'brk', 'madvise', 'slab', 'vfree', 'pages' or 'kernel-stack'.
    x.secret,                -- The secret's name.
    json_array_length(x.positions) AS secret_bytes,  -- How many distinct bytes of the secret it exposed.
    x.positions,             -- A JSON array of their offsets in the secret.
    x.length,                -- How many recoverable bytes the memory held.
    x.copies,                -- How many whole copies of the secret it held.
    m.function AS freer,     -- The innermost function that is not a part of the allocator.
    m.file || ':' || m.line AS source_line,  -- The freer's 'FILE:LINE', if it has debug information.
    (SELECT text FROM _stacks WHERE id = x.freed_stack_id) AS freed_by,  -- The call stack that gave it back.
    x.task_pid,              -- The id of the task that was running.
    x.task,                  -- That task's name.
    x.in_interrupt,          -- 1 if the code ran in an interrupt handler, and so not on that task's behalf.
    x.cleared_ns,            -- When the last of the bytes was overwritten; NULL if some were left at the end.
    x.cleared_ns AS overwritten_ns,  -- The same, under the name that `residue` has for it.
    x.place,                 -- As in `residue`.
    x.address,               -- The physical address.
    x.owner,                 -- Who held the memory until then, as in `residue`.
    x.pid,                   -- The id of the owning process.
    x.process,               -- The name of the owning process.
    x.vaddr,                 -- The virtual address, as 16 hex digits.
    x.path,                  -- The file that the bytes belonged to.
    x.region,                -- 'heap', 'anon', 'slab:NAME', 'kernel-stack'...
    x.state,                 -- As in `residue`.
    x.detail,                -- More about the location.
    x.in_program,            -- 1 if the memory was that of an `exec` step's program.
    x.form,                  -- 'plain', 'encoded', 'transformed' or 'derived'.
    x.encoding,              -- For 'encoded': 'utf-16', 'hex', 'base64'...
    x.form IN ('plain', 'encoded') AS readable,  -- 1 if the secret can be read from the bytes.
    1 AS recoverable,        -- Always 1, so that a condition on `residue` also works here.
    x.material,              -- What bytes that are not readable are, as in `residue`.
    x.twins,                 -- 'differs', or NULL if the bytes were not compared with a twin.
    x.tracked,               -- As in `residue`.
    x.content,               -- The bytes.
    x.tags,                  -- The taint tag of each byte of `content`.
    x.flow_id,               -- The last write's `id` in `flows`; pass it to `linger why --flow`.
    f.written_ns,            -- The guest time of that write.
    o.id AS writer_flow_id,  -- The flow that the next four columns describe, as in `residue`.
    coalesce(k.writer, w.device) AS writer,  -- The function or device that wrote the bytes.
    coalesce(k.caller, w.device) AS caller,  -- The innermost function that is not a copy routine such as memcpy.
    k.text AS stack,         -- The writer's call stack, innermost first, with ' < ' between functions.
    w.instruction            -- The instruction that wrote the bytes, disassembled.
FROM _releases AS x
JOIN _runs AS r ON r.id = x.run_id
LEFT JOIN _frames AS m ON m.stack_id = x.freed_stack_id AND m.depth = x.freer_depth
LEFT JOIN _flows AS f ON f.id = x.flow_id
LEFT JOIN _flows AS o ON o.id = coalesce(f.original_id, f.id)
LEFT JOIN _writers AS w ON w.id = o.writer_id
LEFT JOIN _stacks AS k ON k.id = w.stack_id;
