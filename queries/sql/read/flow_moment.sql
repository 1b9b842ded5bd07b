SELECT run, secret, id AS writer_flow_id, overwritten_ns, NULL AS released_ns FROM flows WHERE id = ?1
