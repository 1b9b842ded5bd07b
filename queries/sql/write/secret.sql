INSERT INTO _secrets (run_id, name, length, made_from, used_as, first_used_by, born_in) VALUES (?, ?, ?, ?, ?, ?, ?)
