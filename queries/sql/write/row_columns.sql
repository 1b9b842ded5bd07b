secret, place, address, form, encoding, twins, tracked, flow_id, content, tags,
in_program, owner, pid, process, vaddr, path, region, state, detail, process_strings, agent_pipe
