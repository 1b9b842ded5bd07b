SELECT function, object, file, line, inlined
FROM _frames
WHERE stack_id = (SELECT stack_id FROM _faults WHERE id = ?1)
ORDER BY depth
