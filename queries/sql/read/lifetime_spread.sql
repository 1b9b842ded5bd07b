SELECT under_ns, bytes FROM lifetime_spread WHERE run = ?1 AND span = ?2 ORDER BY under_ns
