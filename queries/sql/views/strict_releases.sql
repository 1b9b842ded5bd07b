-- The releases that a strict check counts: those in `releases`, and those whose bytes are not recoverable
-- but differ between twins. The columns are as in `releases`.
CREATE VIEW strict_releases AS
SELECT
    x.id,
    r.name AS run,
    x.guest_ns,
    x.kind,
    x.file_copy,
    x.secret,
    json_array_length(x.positions) AS secret_bytes,
    x.positions,
    x.length,
    x.copies,
    m.function AS freer,
    m.file || ':' || m.line AS source_line,
    (SELECT text FROM _stacks WHERE id = x.freed_stack_id) AS freed_by,
    x.task_pid,
    x.task,
    x.in_interrupt,
    x.cleared_ns,
    x.cleared_ns AS overwritten_ns,
    x.place,
    x.address,
    x.owner,
    x.pid,
    x.process,
    x.vaddr,
    x.path,
    x.region,
    x.state,
    x.detail,
    x.in_program,
    x.form,
    x.encoding,
    x.form IN ('plain', 'encoded') AS readable,
    x.recoverable,
    x.material,
    x.twins,
    x.tracked,
    x.content,
    x.tags,
    x.flow_id,
    f.written_ns,
    o.id AS writer_flow_id,
    coalesce(k.writer, w.device) AS writer,
    coalesce(k.caller, w.device) AS caller,
    k.text AS stack,
    w.instruction,
    x.holds,
    (SELECT made_from FROM _secrets WHERE run_id = r.id AND name = x.secret) AS made_from,
    x.process_strings,
    x.agent_pipe,
    k.caller_line,
    x.cpu,
    w.cpu AS writer_cpu
FROM _releases AS x
JOIN _runs AS r ON r.id = x.run_id
LEFT JOIN _frames AS m ON m.stack_id = x.freed_stack_id AND m.depth = x.freer_depth
LEFT JOIN _flows AS f ON f.id = x.flow_id
LEFT JOIN _flows AS o ON o.id = coalesce(f.original_id, f.id)
LEFT JOIN _writers AS w ON w.id = o.writer_id
LEFT JOIN _stacks AS k ON k.id = w.stack_id;
