-- One row for each function on the call stack of each flow that code wrote.
CREATE VIEW frames AS
SELECT
    r.name AS run,    -- The run's name.
    f.id AS flow_id,  -- The flow's `id` in `flows`.
    m.depth,          -- 0 for the function that wrote, 1 for the one that called it, and so on.
    m.function,       -- The demangled name, or 'FILE+0xOFFSET' if no symbol covers the address.
    m.object,         -- 'vmlinux', a module's name, a path in the guest, '[vdso]' or '[anon]'.
    m.file,           -- The source file, if there is debug information.
    m.line,           -- The line in that file.
    m.inlined         -- 1 if the compiler inlined this function into the next frame.
FROM _flows AS f
JOIN _runs AS r ON r.id = f.run_id
JOIN _writers AS w ON w.id = f.writer_id
JOIN _frames AS m ON m.stack_id = w.stack_id;
