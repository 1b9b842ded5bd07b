-- The rows of one snapshot, which `linger where` then groups.
SELECT
    id, secret, tracked, readable, recoverable, material, holds, twins,
    place, owner, process, pid, path, region, state, form, encoding,
    address, length, positions, writer, writer_flow_id, caller, agent_pipe
FROM residue
WHERE run = ?1 AND snapshot = ?2
ORDER BY id
