-- For each load: its keys that can be recovered, and the copies of the password, outside the server.
WITH loads(load) AS (VALUES ('light'), ('heavy')),
moments(suffix) AS (VALUES (''), ('-collected')),
client AS (
    SELECT * FROM residue WHERE readable AND process IS NOT 'openssl' AND region IS NOT 'pipe'
),
counts AS (
    SELECT runs.seq, runs.name AS run, load, suffix,
        -- Each key is the 48 bytes of a SHA-384.
        (SELECT count(DISTINCT value) / 48 FROM client, json_each(positions)
         WHERE run = runs.name AND snapshot = load || suffix AND secret = load || '_keys') AS keys,
        (SELECT max(total_bytes) / 48 FROM exposure
         WHERE run = runs.name AND secret = load || '_keys') AS connections,
        (SELECT coalesce(sum(copies), 0) FROM client
         WHERE run = runs.name AND snapshot = load || suffix AND secret = 'password') AS passwords
    FROM runs, loads, moments
)
SELECT run, load, connections,
    sum(keys) FILTER (WHERE suffix = '') AS keys,
    sum(keys) FILTER (WHERE suffix != '') AS keys_collected,
    sum(passwords) FILTER (WHERE suffix = '') AS passwords,
    sum(passwords) FILTER (WHERE suffix != '') AS passwords_collected
FROM counts
GROUP BY run, load
ORDER BY seq, load DESC
