-- These tables are private, and may change with the format version. The views are the public
-- interface, and their comments describe each column.
--
-- This is format 6. Every store, even a new one, gets the later formats from `migrations/`.

CREATE TABLE _runs (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    scenario TEXT NOT NULL,
    description TEXT NOT NULL,
    kernel TEXT NOT NULL,
    kernel_args TEXT NOT NULL,
    memory_mib INTEGER NOT NULL,
    versions TEXT NOT NULL,
    seed INTEGER NOT NULL,
    tracking TEXT NOT NULL,
    failure TEXT,
    ended_ns INTEGER NOT NULL,
    stored_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now'))
);

CREATE TABLE _snapshots (
    id INTEGER PRIMARY KEY,
    run_id INTEGER NOT NULL REFERENCES _runs,
    seq INTEGER NOT NULL,
    name TEXT NOT NULL,
    guest_ns INTEGER NOT NULL,
    instructions INTEGER NOT NULL,
    guarded_allocations INTEGER NOT NULL,
    UNIQUE (run_id, name)
);
CREATE INDEX _snapshots_by_name ON _snapshots (name);

CREATE TABLE _secrets (
    run_id INTEGER NOT NULL REFERENCES _runs,
    name TEXT NOT NULL,
    length INTEGER NOT NULL,
    UNIQUE (run_id, name)
);

-- Names that spell part of a secret, and the masked text that linger prints instead.
CREATE TABLE _masks (
    run_id INTEGER NOT NULL REFERENCES _runs,
    text TEXT NOT NULL,
    masked TEXT NOT NULL
);
CREATE INDEX _masks_by_run ON _masks (run_id);

CREATE TABLE _stacks (
    id INTEGER PRIMARY KEY,
    writer TEXT,
    caller TEXT,
    source_line TEXT,
    text TEXT NOT NULL
);

CREATE TABLE _frames (
    stack_id INTEGER NOT NULL REFERENCES _stacks,
    depth INTEGER NOT NULL,
    function TEXT NOT NULL,
    object TEXT NOT NULL,
    file TEXT,
    line INTEGER,
    inlined INTEGER NOT NULL,
    PRIMARY KEY (stack_id, depth)
) WITHOUT ROWID;

CREATE TABLE _writers (
    id INTEGER PRIMARY KEY,
    device TEXT,
    pc TEXT,
    instruction TEXT,
    task_pid INTEGER,
    task TEXT,
    in_interrupt INTEGER,
    stack_id INTEGER REFERENCES _stacks
);
CREATE INDEX _writers_by_stack ON _writers (stack_id);

CREATE TABLE _flows (
    id INTEGER PRIMARY KEY,
    run_id INTEGER NOT NULL REFERENCES _runs,
    secret TEXT NOT NULL,
    -- The constraint rules out cycles, so following parents always ends.
    parent INTEGER CHECK (parent < id),
    medium TEXT NOT NULL,
    address INTEGER NOT NULL,
    length INTEGER NOT NULL,
    -- A JSON array, or an object with `ranges` of positions and the flag `incomplete`.
    positions TEXT NOT NULL,
    mixed INTEGER NOT NULL,
    folded INTEGER NOT NULL,
    written_ns INTEGER NOT NULL,
    overwritten_ns INTEGER,
    writer_id INTEGER NOT NULL REFERENCES _writers,
    freed_stack_id INTEGER REFERENCES _stacks,
    owner TEXT,
    pid INTEGER,
    process TEXT,
    vaddr TEXT,
    path TEXT,
    region TEXT,
    detail TEXT
);
CREATE INDEX _flows_by_run ON _flows (run_id);
CREATE INDEX _flows_by_parent ON _flows (parent);
CREATE INDEX _flows_by_writer ON _flows (writer_id);

-- The long columns come last, so that reading the others never walks overflow pages.
CREATE TABLE _residue (
    id INTEGER PRIMARY KEY,
    snapshot_id INTEGER NOT NULL REFERENCES _snapshots,
    secret TEXT NOT NULL,
    place TEXT NOT NULL,
    address INTEGER NOT NULL,
    length INTEGER NOT NULL,
    form TEXT NOT NULL,
    encoding TEXT,
    secret_bytes INTEGER NOT NULL,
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
    flow_id INTEGER REFERENCES _flows,
    overwritten_ns INTEGER,
    positions TEXT NOT NULL,
    content BLOB NOT NULL,
    tags BLOB NOT NULL
);
CREATE INDEX _residue_by_snapshot ON _residue (snapshot_id, tracked);

CREATE TABLE _residue_flows (
    residue_id INTEGER NOT NULL REFERENCES _residue,
    flow_id INTEGER NOT NULL REFERENCES _flows,
    PRIMARY KEY (residue_id, flow_id)
) WITHOUT ROWID;
CREATE INDEX _residue_flows_by_flow ON _residue_flows (flow_id);

CREATE TABLE _exposure (
    snapshot_id INTEGER NOT NULL REFERENCES _snapshots,
    secret TEXT NOT NULL,
    secret_bytes INTEGER NOT NULL,
    total_bytes INTEGER NOT NULL,
    positions TEXT NOT NULL,
    entered INTEGER NOT NULL,
    UNIQUE (snapshot_id, secret)
);

CREATE TABLE _lifetimes (
    run_id INTEGER NOT NULL REFERENCES _runs,
    process TEXT NOT NULL,
    site TEXT,
    allocated INTEGER NOT NULL,
    written INTEGER NOT NULL,
    freed INTEGER NOT NULL,
    overwritten INTEGER NOT NULL,
    holes INTEGER NOT NULL,
    ideal_mean_ns INTEGER,
    ideal_deviation_ns INTEGER,
    secure_mean_ns INTEGER,
    secure_deviation_ns INTEGER,
    natural_mean_ns INTEGER,
    natural_deviation_ns INTEGER,
    UNIQUE (run_id, site)
);

CREATE TABLE _lifetime_spread (
    run_id INTEGER NOT NULL REFERENCES _runs,
    span TEXT NOT NULL,
    under_ns INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    UNIQUE (run_id, span, under_ns)
);

CREATE TABLE _packets (
    run_id INTEGER NOT NULL REFERENCES _runs,
    seq INTEGER NOT NULL,
    guest_ns INTEGER NOT NULL,
    direction TEXT NOT NULL,
    tainted_bytes INTEGER NOT NULL,
    content BLOB NOT NULL,
    tainted BLOB NOT NULL,
    UNIQUE (run_id, seq)
);

CREATE TABLE _faults (
    id INTEGER PRIMARY KEY,
    run_id INTEGER NOT NULL REFERENCES _runs,
    guest_ns INTEGER NOT NULL,
    kind TEXT NOT NULL,
    access TEXT NOT NULL,
    outcome TEXT NOT NULL,
    alignment TEXT NOT NULL,
    vaddr TEXT NOT NULL,
    offset INTEGER NOT NULL,
    size INTEGER NOT NULL,
    module TEXT NOT NULL,
    allocator TEXT NOT NULL,
    allocator_line TEXT,
    freer_module TEXT,
    freer TEXT,
    freer_line TEXT,
    stack_id INTEGER NOT NULL REFERENCES _stacks,
    instruction TEXT NOT NULL,
    task_pid INTEGER,
    task TEXT,
    secret TEXT,
    tainted_bytes INTEGER NOT NULL,
    reached_secret INTEGER NOT NULL,
    flow_id INTEGER REFERENCES _flows
);
CREATE INDEX _faults_by_run ON _faults (run_id);

CREATE TABLE _losses (
    run_id INTEGER NOT NULL REFERENCES _runs,
    kind TEXT NOT NULL,
    count INTEGER NOT NULL,
    UNIQUE (run_id, kind)
);

CREATE TABLE _checks (
    run_id INTEGER NOT NULL REFERENCES _runs,
    seq INTEGER NOT NULL,
    snapshot TEXT NOT NULL,
    view TEXT NOT NULL,
    expect TEXT NOT NULL,
    condition TEXT,
    verdict TEXT NOT NULL,
    found_bytes INTEGER NOT NULL,
    allowed_bytes INTEGER NOT NULL,
    other_bytes INTEGER NOT NULL,
    message TEXT NOT NULL,
    UNIQUE (run_id, seq)
);

CREATE TABLE _check_rows (
    run_id INTEGER NOT NULL REFERENCES _runs,
    seq INTEGER NOT NULL,
    residue_id INTEGER NOT NULL REFERENCES _residue,
    PRIMARY KEY (run_id, seq, residue_id)
) WITHOUT ROWID;

CREATE TABLE _check_faults (
    run_id INTEGER NOT NULL REFERENCES _runs,
    seq INTEGER NOT NULL,
    fault_id INTEGER NOT NULL REFERENCES _faults,
    PRIMARY KEY (run_id, seq, fault_id)
) WITHOUT ROWID;
