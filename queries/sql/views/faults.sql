-- One row for each report of Kefence, the kernel's guard pages.
CREATE VIEW faults AS
SELECT
    f.id,                  -- Unique in the store; for `linger why --fault`.
    r.name AS run,         -- The run's name.
    f.guest_ns,            -- When it was reported.
    f.kind,                -- 'overflow', 'underflow', 'stale', or 'invalid' for a free inside a buffer.
    f.access,              -- 'read', 'write' or 'free'.
    f.outcome,             -- 'stop', 'read-only', 'writable', or 'go-on' if a free found it.
    f.alignment,           -- The guard that the buffer lay against: 'upper' or 'lower'.
    f.vaddr,               -- The address that was touched, as 16 hex digits.
    f.offset,              -- How far that is from the buffer's start.
    f.size,                -- The buffer's, as it was asked for.
    f.module,              -- The module that allocated it, or the name of built-in code's object.
    f.allocator,           -- The function that did.
    f.allocator_line,      -- Its 'FILE:LINE'.
    f.freer_module,        -- The same three for the free; NULL if it is in use.
    f.freer,
    f.freer_line,
    k.writer AS function,  -- The function that made the access, or called the free that found it.
    k.caller,              -- The first one that is not a copy routine.
    k.source_line,         -- The first one's 'FILE:LINE', where there is DWARF.
    k.text AS stack,       -- The call stack, innermost first, with ' < ' between functions.
    f.instruction,         -- The instruction, disassembled.
    f.task_pid,            -- The task that was running.
    f.task,                -- Its name.
    f.secret,              -- A secret whose taint the buffer held, or had held when it was freed.
    f.tainted_bytes,       -- How many of the buffer's bytes had that taint.
    f.reached_secret,      -- 1 if the byte at `vaddr` was one of them.
    f.flow_id              -- The copy that wrote that byte, or else the nearest of them.
FROM _faults AS f
JOIN _runs AS r ON r.id = f.run_id
JOIN _stacks AS k ON k.id = f.stack_id;
