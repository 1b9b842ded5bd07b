-- How long heap bytes lived, under --lifetimes: one row for the whole heap, and one for each site.
CREATE VIEW lifetimes AS
SELECT
    r.name AS run,           -- The run's name.
    l.process,               -- The name of the processes that were measured.
    l.site,                  -- The function that allocated, with its line; NULL for the total.
    l.allocated,             -- Bytes that were asked for.
    l.written,               -- Those of them that were written. The spans are over these.
    l.freed,                 -- Written bytes that were freed, or whose process ended.
    l.overwritten,           -- Those of them that were then overwritten.
    l.written - l.overwritten AS never_overwritten,  -- Written bytes that outlasted the run.
    l.holes,                 -- Bytes allocated here that still held an earlier block's data.
    l.ideal_mean_ns,         -- From the first write to the last read.
    l.ideal_deviation_ns,    -- Its standard deviation.
    l.secure_mean_ns,        -- From the first write to the free.
    l.secure_deviation_ns,   -- Its standard deviation.
    l.natural_mean_ns,       -- From the first write to the first one after the free.
    l.natural_deviation_ns   -- Its standard deviation.
FROM _lifetimes AS l
JOIN _runs AS r ON r.id = l.run_id;
