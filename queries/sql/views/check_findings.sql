-- One row for each finding that a check with `expect = "none"` counts, or that a baseline has excused.
-- `bytes` and `positions` cover all the checks at the same snapshot, and at NAME#2 and so on.
CREATE VIEW check_findings AS
SELECT
    r.name AS run,   -- The run's name.
    f.seq,           -- The check's `seq` in `checks`.
    f.snapshot,      -- The check's snapshot, without any #NUMBER; 'child-exit' for a page that a child has left.
    f.identity,      -- 16 hex digits, which the same leak also has in another build or with another seed.
    f.secret,        -- The secret's name. A key that was found by its use is listed under its `made_from`.
    f.used_as,       -- For such a key, what it was used as.
    f.form,          -- 'plain', an encoding, a kind of key material, or 'derived' if it is not recoverable.
    f.holder,        -- The kind of place, such as 'heap (freed)' or 'kernel pipe'.
    f.release_kind,  -- The `kind` of its releases; NULL if it is residue.
    f.written_by,    -- The call path that wrote it, innermost first; NULL if that is not known.
    f.freed_by,      -- The call path that freed it; NULL if none had.
    f.source_line,   -- The 'FILE:LINE' to change, if there is debug information.
    f.bytes,         -- The size of all its copies together.
    f.positions,     -- A JSON array of the offsets in the secret that they reveal.
    f.residue_id,    -- Its largest row in `residue`, or else
    f.release_id,    -- its largest release in `strict_releases`.
    f.flow_id,       -- The flow with which the call path wrote that.
    f.standing,      -- 'new', 'grown' or 'accepted'; NULL if the run had no baseline.
    f.accepted_bytes,  -- The `bytes` of its entry in the baseline.
    f.reason         -- That entry's reason.
FROM _findings AS f
JOIN _runs AS r ON r.id = f.run_id
WHERE f.seq > 0;
