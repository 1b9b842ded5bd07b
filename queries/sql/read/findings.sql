SELECT * FROM findings WHERE run = ?1 ORDER BY snapshot, json_array_length(positions) DESC, bytes DESC, identity
