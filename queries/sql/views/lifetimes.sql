-- How long heap bytes lived, as measured by --lifetimes. There is one row for the whole heap, and one for
-- each allocation site.
CREATE VIEW lifetimes AS
SELECT
    r.name AS run,           -- The run's name.
    l.process,               -- The name of the processes that were measured.
    l.site,                  -- The function that allocated, with its line; NULL for the total.
    l.allocated,             -- Bytes that were requested from the allocator.
    l.written,               -- Allocated bytes that were written. Lifetimes are measured over these.
    l.freed,                 -- Written bytes that were freed, or whose process ended.
    l.overwritten,           -- Freed bytes that were later overwritten.
    l.written - l.overwritten AS never_overwritten,  -- Written bytes that were still there at the end.
    l.holes,                 -- Bytes allocated here that still held an earlier block's data.
    l.ideal_mean_ns,         -- The mean time from the first write to the last read.
    l.ideal_deviation_ns,    -- The standard deviation of that time.
    l.secure_mean_ns,        -- The mean time from the first write to the free.
    l.secure_deviation_ns,   -- The standard deviation of that time.
    l.natural_mean_ns,       -- The mean time from the first write to the first write after the free.
    l.natural_deviation_ns   -- The standard deviation of that time.
FROM _lifetimes AS l
JOIN _runs AS r ON r.id = l.run_id;
