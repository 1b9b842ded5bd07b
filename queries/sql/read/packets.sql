SELECT guest_ns, content FROM packets WHERE run = ?1 ORDER BY seq
