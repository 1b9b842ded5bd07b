-- Format 7 adds releases, what twins found, key material, keys by use, and the copies that the kernel makes for a program.

-- This stays 0 for a run that an earlier format stored.
ALTER TABLE _runs ADD COLUMN records_releases INTEGER NOT NULL DEFAULT 0;
-- These two say how to play the run again, and stay NULL for such a run. Neither depends on a secret's value.
ALTER TABLE _runs ADD COLUMN invocation TEXT;
ALTER TABLE _runs ADD COLUMN fingerprints TEXT;

ALTER TABLE _flows ADD COLUMN relocation INTEGER NOT NULL DEFAULT 0;
-- For a relocation, the nearest ancestor that is not one.
ALTER TABLE _flows ADD COLUMN original_id INTEGER REFERENCES _flows;
-- Format 6 knew a flow's positions only modulo 70.
UPDATE _flows SET positions = '{"ranges":[],"incomplete":true}'
WHERE NOT mixed AND (run_id, secret) IN (SELECT run_id, name FROM _secrets WHERE length > 70);

-- This stays NULL for a row that an earlier format stored. Such a row is recoverable if it is readable.
ALTER TABLE _residue ADD COLUMN recoverable INTEGER;
ALTER TABLE _residue ADD COLUMN material TEXT;
ALTER TABLE _residue ADD COLUMN holds TEXT;
ALTER TABLE _residue ADD COLUMN twins TEXT;

-- Format 6 has this fact only among the remarks in `detail`.
ALTER TABLE _residue ADD COLUMN process_strings TEXT;
UPDATE _residue SET process_strings = 'arguments'
WHERE region = 'stack' AND instr('; ' || detail || '; ', '; arguments; ');
UPDATE _residue SET process_strings = 'environment'
WHERE region = 'stack' AND instr('; ' || detail || '; ', '; environment; ');

-- Format 6 did not mark the copies in the agent's pipe.
ALTER TABLE _residue ADD COLUMN agent_pipe INTEGER NOT NULL DEFAULT 0;

-- The machines of format 6 had one CPU.
ALTER TABLE _residue ADD COLUMN cpu INTEGER;
UPDATE _residue SET cpu = 0 WHERE place = 'register' OR region = 'per-cpu';
ALTER TABLE _writers ADD COLUMN cpu INTEGER;
UPDATE _writers SET cpu = 0 WHERE device IS NULL;

ALTER TABLE _stacks ADD COLUMN caller_line TEXT;
UPDATE _stacks SET caller_line = (
    SELECT file || ':' || line FROM _frames WHERE stack_id = _stacks.id AND function = _stacks.caller ORDER BY depth
);

-- These are set for a secret that was found because the guest used it as a key.
ALTER TABLE _secrets ADD COLUMN made_from TEXT;
ALTER TABLE _secrets ADD COLUMN used_as TEXT;
ALTER TABLE _secrets ADD COLUMN first_used_by TEXT;
ALTER TABLE _secrets ADD COLUMN born_in TEXT;

CREATE TABLE _releases (
    id INTEGER PRIMARY KEY,
    run_id INTEGER NOT NULL REFERENCES _runs,
    guest_ns INTEGER NOT NULL,
    kind TEXT NOT NULL,
    file_copy INTEGER NOT NULL,
    cleared_ns INTEGER,
    freed_stack_id INTEGER NOT NULL REFERENCES _stacks,
    -- The frame of that stack whose function asked for the release.
    freer_depth INTEGER NOT NULL,
    task_pid INTEGER,
    task TEXT,
    in_interrupt INTEGER NOT NULL,
    cpu INTEGER NOT NULL,
    recoverable INTEGER NOT NULL,
    -- A JSON array of the forms of the rows that `length` counts, apart from key material.
    forms TEXT NOT NULL,
    -- The part of `length` that is key material.
    material_length INTEGER NOT NULL,
    secret TEXT NOT NULL,
    place TEXT NOT NULL,
    address INTEGER NOT NULL,
    length INTEGER NOT NULL,
    form TEXT NOT NULL,
    encoding TEXT,
    material TEXT,
    holds TEXT,
    twins TEXT,
    copies INTEGER NOT NULL,
    tracked INTEGER NOT NULL,
    in_program INTEGER NOT NULL,
    owner TEXT,
    pid INTEGER,
    process TEXT,
    vaddr TEXT,
    path TEXT,
    region TEXT,
    state TEXT,
    detail TEXT,
    process_strings TEXT,
    agent_pipe INTEGER NOT NULL,
    flow_id INTEGER REFERENCES _flows,
    positions TEXT NOT NULL,
    content BLOB NOT NULL,
    tags BLOB NOT NULL
);
CREATE INDEX _releases_by_run ON _releases (run_id, guest_ns);

CREATE TABLE _release_flows (
    flow_id INTEGER NOT NULL REFERENCES _flows,
    release_id INTEGER NOT NULL REFERENCES _releases,
    PRIMARY KEY (flow_id, release_id)
) WITHOUT ROWID;

CREATE TABLE _check_releases (
    run_id INTEGER NOT NULL REFERENCES _runs,
    seq INTEGER NOT NULL,
    release_id INTEGER NOT NULL REFERENCES _releases,
    PRIMARY KEY (run_id, seq, release_id)
) WITHOUT ROWID;

-- The programs and libraries that had no debug information in the guest.
CREATE TABLE _code_files (
    run_id INTEGER NOT NULL REFERENCES _runs,
    key INTEGER NOT NULL,
    path TEXT NOT NULL,
    build_id TEXT,
    debug_link TEXT,
    debug_link_crc INTEGER,
    package TEXT,
    -- The path on the host from which the file was copied.
    original BLOB,
    UNIQUE (run_id, key)
);
-- These are set for a frame in such a file, until its debug file is found.
ALTER TABLE _frames ADD COLUMN file_key INTEGER;
ALTER TABLE _frames ADD COLUMN file_offset INTEGER;

CREATE TABLE _steps (
    run_id INTEGER NOT NULL REFERENCES _runs,
    seq INTEGER NOT NULL,
    text TEXT NOT NULL,
    status INTEGER,
    failure TEXT,
    started_ns INTEGER NOT NULL,
    ended_ns INTEGER,
    output TEXT NOT NULL,
    kernel_log TEXT NOT NULL,
    UNIQUE (run_id, seq)
);

ALTER TABLE _checks ADD COLUMN name TEXT;

-- A JSON array. It stays NULL if the features are not known.
ALTER TABLE _runs ADD COLUMN cpu_features TEXT;

CREATE TABLE _binaries (
    run_id INTEGER NOT NULL REFERENCES _runs,
    path TEXT NOT NULL,
    build_id TEXT,
    sha256 TEXT
);
CREATE INDEX _binaries_by_run ON _binaries (run_id);

-- The texts of a finding are stored with secrets masked.
CREATE TABLE _findings (
    run_id INTEGER NOT NULL REFERENCES _runs,
    -- The check that counts the finding, or 0 if the row describes the whole run.
    seq INTEGER NOT NULL,
    snapshot TEXT,
    identity TEXT NOT NULL,
    secret TEXT NOT NULL,
    used_as TEXT,
    form TEXT NOT NULL,
    holder TEXT NOT NULL,
    release_kind TEXT,
    written_by TEXT,
    freed_by TEXT,
    source_line TEXT,
    bytes INTEGER NOT NULL,
    residue_id INTEGER REFERENCES _residue,
    release_id INTEGER REFERENCES _releases,
    flow_id INTEGER REFERENCES _flows,
    standing TEXT,
    accepted_bytes INTEGER,
    reason TEXT,
    positions TEXT NOT NULL
);
CREATE INDEX _findings_by_run ON _findings (run_id, seq, identity);
