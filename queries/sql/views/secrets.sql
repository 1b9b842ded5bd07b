-- One row for each secret of each run, including the keys that were found by their use.
CREATE VIEW secrets AS
SELECT
    r.name AS run,    -- The run's name.
    k.name,           -- The secret's name, which other views call `secret`.
    k.length,         -- Its length in bytes.
    k.made_from,      -- For a key that was found by its use, the secret that it was made from. Otherwise NULL.
    k.used_as,        -- What that key was used as, such as 'an AES-256 key'.
    k.first_used_by,  -- The call stack that first used it, innermost first, with ' < ' between functions.
    k.born_in         -- The call stack that first wrote it to memory, if that is known.
FROM _secrets AS k
JOIN _runs AS r ON r.id = k.run_id;
