-- One row for each copy that was made: neighbouring bytes that one instruction, or one device,
-- wrote from one parent. Unlike `residue`, it has the copies that no snapshot saw.
CREATE VIEW flows AS
SELECT
    f.id,                     -- Unique in the store; what other views call `flow_id`.
    r.name AS run,            -- The run's name.
    f.secret,                 -- The secret's name.
    f.parent,                 -- The flow that it was copied from, which has a lower `id`.
    f.medium,                 -- A `place`, or 'keyboard', 'serial', 'agent' or 'program'.
    f.address,                -- The physical address, or the offset in the device or register.
    f.length,                 -- In bytes.
    f.positions,              -- A JSON array: the offsets in the secret that its tags name.
    json_array_length(f.positions) AS secret_bytes,  -- How many those are.
    f.mixed,                  -- 1 if any byte was made from several of the secret's.
    f.folded,                 -- 1 if it stands for all that a busy loop wrote to one page.
    f.written_ns,             -- When it was made, in guest time.
    f.overwritten_ns,         -- When its last byte went; NULL if some outlasted the run.
    f.owner,                  -- Who held the memory at the time of the write, as in `residue`.
    f.pid,                    -- The owning process.
    f.process,                -- Its name.
    f.vaddr,                  -- The virtual address, as 16 hex digits.
    f.path,                   -- The file that the bytes belonged to.
    f.region,                 -- 'heap', 'stack', 'slab:NAME', 'page-cache'...
    f.detail,                 -- What `region` leaves unsaid.
    w.device,                 -- The device that wrote it; NULL if code did.
    coalesce(k.writer, w.device) AS writer,  -- The function that wrote it, or the device.
    coalesce(k.caller, w.device) AS caller,  -- The first function that is not a copy routine.
    k.source_line,            -- The writer's 'FILE:LINE', where there is DWARF.
    k.text AS stack,          -- The call stack, innermost first, with ' < ' between functions.
    w.pc,                     -- The instruction's virtual address, as 16 hex digits.
    w.instruction,            -- The instruction, disassembled.
    w.task_pid,               -- The task that was running.
    w.task,                   -- Its name.
    w.in_interrupt            -- 1 if the code ran in an interrupt, and so not for that task.
FROM _flows AS f
JOIN _runs AS r ON r.id = f.run_id
JOIN _writers AS w ON w.id = f.writer_id
LEFT JOIN _stacks AS k ON k.id = w.stack_id;
