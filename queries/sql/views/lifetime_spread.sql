-- The histogram of each span of `lifetimes`, over the whole heap. It leaves out those that outlasted the run.
CREATE VIEW lifetime_spread AS
SELECT
    r.name AS run,  -- The run's name.
    s.span,         -- 'ideal', 'secure' or 'natural'.
    s.under_ns,     -- A power of two.
    s.bytes         -- How many lived for less than that, and for at least half of it.
FROM _lifetime_spread AS s
JOIN _runs AS r ON r.id = s.run_id;
