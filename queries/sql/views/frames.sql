-- One row for each function on the call stack of each flow that code wrote.
CREATE VIEW frames AS
SELECT
    r.name AS run,    -- The run's name.
    f.id AS flow_id,  -- The flow.
    m.depth,          -- 0 for the function that wrote, 1 for the one that called it, and so on.
    m.function,       -- Demangled; 'FILE+0xOFFSET' where no symbol covers the address.
    m.object,         -- 'vmlinux', a module's name, a path in the guest, '[vdso]' or '[anon]'.
    m.file,           -- The source file, where there is DWARF.
    m.line,           -- The line in it.
    m.inlined         -- 1 if the compiler put this function's code into the next frame's.
FROM _flows AS f
JOIN _runs AS r ON r.id = f.run_id
JOIN _writers AS w ON w.id = f.writer_id
JOIN _frames AS m ON m.stack_id = w.stack_id;
