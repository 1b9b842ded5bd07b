-- One row for each kind of residue in either of two runs, at the snapshots and for the secrets that
-- both have. It has every pair of runs, so name `run_a` and `run_b`.
CREATE VIEW changes AS
SELECT
    a.name AS run_a,      -- The run before.
    b.name AS run_b,      -- The run after.
    sa.name AS snapshot,  -- The snapshot's name.
    x.secret,             -- The secret's name.
    x.form IN ('plain', 'encoded') AS readable,  -- As in `residue`, like the next three.
    x.owner,
    x.region,
    coalesce(k.caller, w.device) AS caller,
    CASE                  -- 'gone', 'new', 'unchanged', or 'grown' if a row gives more away.
        WHEN min(x.snapshot_id = sa.id) THEN 'gone'
        WHEN min(x.snapshot_id = sb.id) THEN 'new'
        WHEN max(x.secret_bytes * (x.snapshot_id = sb.id))
            > max(x.secret_bytes * (x.snapshot_id = sa.id)) THEN 'grown'
        ELSE 'unchanged'
    END AS change,
    sum(x.length * (x.snapshot_id = sa.id)) AS bytes_a,  -- The length of its rows in `run_a`.
    sum(x.length * (x.snapshot_id = sb.id)) AS bytes_b,  -- And in `run_b`.
    min(CASE WHEN x.snapshot_id = sa.id THEN x.id END) AS id_a,  -- One of them, for `linger why`.
    min(CASE WHEN x.snapshot_id = sb.id THEN x.id END) AS id_b
FROM _runs AS a
JOIN _runs AS b ON b.id != a.id
JOIN _snapshots AS sa ON sa.run_id = a.id
JOIN _snapshots AS sb ON sb.run_id = b.id AND sb.name = sa.name
JOIN _residue AS x ON x.snapshot_id IN (sa.id, sb.id)
JOIN _secrets AS ka ON ka.run_id = a.id AND ka.name = x.secret
JOIN _secrets AS kb ON kb.run_id = b.id AND kb.name = x.secret
LEFT JOIN _flows AS f ON f.id = x.flow_id
LEFT JOIN _writers AS w ON w.id = f.writer_id
LEFT JOIN _stacks AS k ON k.id = w.stack_id
GROUP BY 1, 2, 3, 4, 5, 6, 7, 8;
