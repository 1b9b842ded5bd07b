-- Which flows wrote the bytes of each row of `residue`.
CREATE VIEW residue_flows AS
SELECT
    r.name AS run,  -- The run's name.
    l.residue_id,   -- The row's `id` in `residue`.
    l.flow_id       -- A flow that wrote some of its bytes.
FROM _residue_flows AS l
JOIN _flows AS f ON f.id = l.flow_id
JOIN _runs AS r ON r.id = f.run_id;
