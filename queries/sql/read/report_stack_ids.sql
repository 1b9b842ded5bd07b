-- The call stack that wrote the flow ?1, and the one that freed the flow ?2.
SELECT
    (SELECT stack_id FROM _flows AS f JOIN _writers AS w ON w.id = f.writer_id WHERE f.id = ?1),
    (SELECT freed_stack_id FROM _flows WHERE id = ?2)
