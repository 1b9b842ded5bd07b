SELECT function, object, file, line, inlined
FROM _frames
WHERE stack_id = (SELECT freed_stack_id FROM _releases WHERE id = ?1)
ORDER BY depth
