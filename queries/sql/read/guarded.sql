SELECT guarded_allocations FROM snapshots WHERE run = ?1 AND name = ?2
