INSERT INTO _stacks (id, writer, caller, source_line, caller_line, text) VALUES (?, ?, ?, ?, ?, ?)
