-- One row for each fault that Kefence, the kernel's guard pages, reported.
CREATE VIEW faults AS
SELECT
    f.id,                  -- Unique in the store; pass it to `linger why --fault`.
    r.name AS run,         -- The run's name.
    f.guest_ns,            -- The guest time of the report.
    f.kind,                -- 'overflow', 'underflow', 'stale' (use after free), or 'invalid' (a free inside a buffer).
    f.access,              -- 'read', 'write' or 'free'.
    f.outcome,             -- 'stop' if the task was stopped, 'read-only' or 'writable' if it was given such a page, or 'go-on' if a free found the fault.
    f.alignment,           -- Which guard page the buffer was placed against: 'upper' or 'lower'.
    f.vaddr,               -- The address that was touched, as 16 hex digits.
    f.offset,              -- The offset of that address from the buffer's start.
    f.size,                -- The size that was requested for the buffer.
    f.module,              -- The module that allocated the buffer, or the object name of built-in code.
    f.allocator,           -- The function that allocated the buffer.
    f.allocator_line,      -- That call's 'FILE:LINE'.
    f.freer_module,        -- The module that freed the buffer; NULL if it is still in use.
    f.freer,               -- The function that freed the buffer.
    f.freer_line,          -- That call's 'FILE:LINE'.
    k.writer AS function,  -- The function that made the access, or that called the free which found the fault.
    k.caller,              -- The innermost function that is not a copy routine such as memcpy.
    k.source_line,         -- The 'FILE:LINE' of `function`, if it has debug information.
    k.text AS stack,       -- The call stack, innermost first, with ' < ' between functions.
    f.instruction,         -- The instruction, disassembled.
    f.task_pid,            -- The id of the task that was running.
    f.task,                -- That task's name.
    f.secret,              -- A secret whose taint was in the buffer at the fault, or when it was freed.
    f.tainted_bytes,       -- How many of the buffer's bytes had that taint.
    f.reached_secret,      -- 1 if the byte at `vaddr` was one of those bytes.
    f.flow_id,             -- The copy that wrote that byte, or otherwise the nearest tainted byte.
    k.caller_line          -- The 'FILE:LINE' of `caller`, if it has debug information.
FROM _faults AS f
JOIN _runs AS r ON r.id = f.run_id
JOIN _stacks AS k ON k.id = f.stack_id;
