SELECT invocation, fingerprints FROM _runs WHERE name = ?1 AND invocation IS NOT NULL
