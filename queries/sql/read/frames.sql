SELECT function, object, file, line, inlined FROM frames WHERE flow_id = ?1 ORDER BY depth
