INSERT INTO _stacks (id, writer, caller, source_line, text) VALUES (?, ?, ?, ?, ?)
