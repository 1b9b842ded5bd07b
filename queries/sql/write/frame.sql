INSERT INTO _frames (stack_id, depth, function, object, file, line, inlined, file_key, file_offset)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
