-- Whose heap was measured, and how many sites allocated from it.
SELECT coalesce(min(process), ''), count(site) FROM lifetimes WHERE run = ?1
