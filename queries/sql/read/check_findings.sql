SELECT * FROM check_findings WHERE run = ?1
ORDER BY seq, standing IS 'accepted', json_array_length(positions) DESC, bytes DESC, identity
