-- The stacks of the run named ?1 that have a frame without debug information.
WITH run AS (SELECT id FROM _runs WHERE name = ?1)
SELECT DISTINCT stack_id
FROM _frames
WHERE file_key IS NOT NULL AND stack_id IN (
    SELECT w.stack_id FROM _flows AS f JOIN _writers AS w ON w.id = f.writer_id WHERE f.run_id IN run
    UNION SELECT freed_stack_id FROM _flows WHERE run_id IN run
    UNION SELECT freed_stack_id FROM _releases WHERE run_id IN run
    UNION SELECT stack_id FROM _faults WHERE run_id IN run
)
