SELECT c.fault_id
FROM _check_faults AS c
JOIN _runs AS r ON r.id = c.run_id
WHERE r.name = ?1 AND c.seq = ?2
ORDER BY c.fault_id
