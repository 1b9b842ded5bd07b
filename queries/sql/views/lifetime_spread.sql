-- A histogram of each of the three lifetimes in `lifetimes`, over the whole heap. Lifetimes that had not
-- ended when the run did are left out.
CREATE VIEW lifetime_spread AS
SELECT
    r.name AS run,  -- The run's name.
    s.span,         -- 'ideal', 'secure' or 'natural'.
    s.under_ns,     -- The bucket's upper bound, which is a power of two.
    s.bytes         -- How many bytes lived for less than the bound, but for at least half of it.
FROM _lifetime_spread AS s
JOIN _runs AS r ON r.id = s.run_id;
