SELECT run, secret, writer_flow_id, overwritten_ns, NULL AS released_ns FROM residue WHERE id = ?1
