-- One row for each copy that was made. A copy is a range of bytes that one instruction or device wrote
-- from one source. Unlike `residue`, this view includes the copies that no snapshot saw.
CREATE VIEW flows AS
SELECT
    f.id,                     -- Unique in the store; what other views call `flow_id`.
    r.name AS run,            -- The run's name.
    f.secret,                 -- The secret's name.
    f.parent,                 -- The flow that it was copied from, which has a lower `id`.
    f.medium,                 -- A `place` as in `residue`, or 'keyboard', 'serial', 'agent' or 'program'.
    f.address,                -- The physical address, or the offset in the device or register.
    f.length,                 -- The copy's length in bytes.
    iif(f.positions GLOB '{*', (
        WITH RECURSIVE offsets (position, stop) AS (
            SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(f.positions, '$.ranges')
            UNION ALL
            SELECT position + 1, stop FROM offsets WHERE position + 1 < stop ORDER BY 1
        )
        SELECT json_group_array(position) FROM offsets
    ), f.positions) AS positions,  -- A JSON array of the offsets in the secret that its bytes came from.
    iif(f.positions GLOB '{*', (
        SELECT coalesce(sum(json_extract(value, '$[1]') - json_extract(value, '$[0]')), 0)
        FROM json_each(f.positions, '$.ranges')
    ), json_array_length(f.positions)) AS secret_bytes,  -- The number of those offsets.
    f.mixed,                  -- 1 if any byte was computed from several of the secret's bytes.
    f.folded,                 -- 1 if it represents all of a busy loop's writes to one page.
    f.written_ns,             -- When the copy was made, in guest time.
    f.overwritten_ns,         -- When its last byte was overwritten; NULL if some were left at the end.
    f.owner,                  -- Who held the memory at the time of the write, as in `residue`.
    f.pid,                    -- The id of the owning process.
    f.process,                -- The name of the owning process.
    f.vaddr,                  -- The virtual address, as 16 hex digits.
    f.path,                   -- The file that the bytes belonged to.
    f.region,                 -- 'heap', 'stack', 'slab:NAME', 'page-cache'...
    f.detail,                 -- More about the location, such as a kernel symbol or a file offset.
    w.device,                 -- The device that wrote it; NULL if code did.
    coalesce(k.writer, w.device) AS writer,  -- The function that wrote it, or the device.
    coalesce(k.caller, w.device) AS caller,  -- The innermost function that is not a copy routine such as memcpy.
    k.source_line,            -- The writer's 'FILE:LINE', if it has debug information.
    k.text AS stack,          -- The call stack, innermost first, with ' < ' between functions.
    w.pc,                     -- The instruction's virtual address, as 16 hex digits.
    w.instruction,            -- The instruction, disassembled.
    w.task_pid,               -- The id of the task that was running.
    w.task,                   -- That task's name.
    w.in_interrupt,           -- 1 if the code ran in an interrupt handler, and so not on that task's behalf.
    f.relocation,             -- 1 if the kernel only moved or duplicated a program's page, as in copy on write.
    coalesce(json_extract(f.positions, '$.incomplete'), 0) AS unknown_positions,  -- 1 if `positions` leaves out bytes whose offsets are not known.
    k.caller_line,            -- The caller's 'FILE:LINE', if it has debug information.
    w.cpu                     -- The CPU that wrote it, from 0; NULL if a device did.
FROM _flows AS f
JOIN _runs AS r ON r.id = f.run_id
JOIN _writers AS w ON w.id = f.writer_id
LEFT JOIN _stacks AS k ON k.id = w.stack_id;
