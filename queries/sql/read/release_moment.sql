SELECT run, secret, writer_flow_id, overwritten_ns, guest_ns AS released_ns FROM strict_releases WHERE id = ?1
