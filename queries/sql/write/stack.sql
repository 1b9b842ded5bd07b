INSERT INTO _stacks (id, writer, caller, source_line, caller_line, text) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
ON CONFLICT (id) DO UPDATE SET writer = ?2, caller = ?3, source_line = ?4, caller_line = ?5, text = ?6
