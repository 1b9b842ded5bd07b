INSERT INTO _frames (stack_id, depth, function, object, file, line, inlined)
VALUES (?, ?, ?, ?, ?, ?, ?)
