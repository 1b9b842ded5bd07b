//! Made-up runs, for tests and benchmarks that need a store but no guest.

use std::fs;
use std::path::PathBuf;

use linger_queries::{NewRun, RunName, Store, Value};
use linger_records::{
    Code, Exposure, Findings, Flow, Form, Frame, Holder, KeyOrigin, Medium, Owner, Place, Release,
    ReleaseKind, Row, Snapshot, TwinFinding, Writer,
};
use linger_scenario_format::script::Secret;
use linger_scenario_format::{Kernel, Options, Scenario};
use tempfile::TempDir;

pub const SECRET: &str = "Zq7vK2xW";

/// A scenario with the secret `pw`, the snapshots `before` and `after`, and then `rest`.
pub fn scenario_text(rest: &str) -> String {
    let steps = "steps = [{ snapshot = 'before' }, { snapshot = 'after' }]";
    format!("{steps}\nsecrets.pw = '{SECRET}'\n{rest}")
}

pub fn scenario(rest: &str) -> Scenario {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("demo.toml");
    fs::write(&path, scenario_text(rest)).unwrap();
    Scenario::load(&path, &Options::default()).unwrap()
}

/// A whole, plain copy of the secret.
pub fn copy(address: u64, process: Option<&str>) -> Row {
    Row {
        assessment: Default::default(),
        secret: "pw".into(),
        place: Place::Ram,
        address,
        length: 8,
        content: SECRET.into(),
        tags: vec![15; 8],
        form: Form::Plain,
        encoding: None,
        positions: (0..8).collect(),
        tracked: true,
        flows: Vec::new(),
        holder: Holder {
            process: process.map(str::to_owned),
            ..Holder::default()
        },
    }
}

pub fn noise(address: u64, length: u64) -> Row {
    Row {
        length,
        content: vec![0xff, 0],
        form: Form::Derived,
        positions: Vec::new(),
        ..copy(address, None)
    }
}

pub fn untracked(address: u64) -> Row {
    Row {
        tracked: false,
        ..copy(address, None)
    }
}

/// Tainted key material of `pw`, from which its first `exposed` bytes follow.
pub fn material(address: u64, name: &str, description: &str, exposed: u32) -> Row {
    let mut row = noise(address, 32);
    row.positions = (0..exposed).collect();
    row.assessment.material = Some(name.into());
    row.assessment.description = Some(description.into());
    row
}

/// A key of 32 bytes that was made from `pw`, and found by its use.
pub fn key_by_use(number: usize) -> Secret {
    Secret {
        key_origin: Some(KeyOrigin {
            made_from: "pw".into(),
            used_as: "an AES-256 key".into(),
            first_used_by: "set_key < seal < main".into(),
            born_in: Some("stretch < unlock < main".into()),
        }),
        ..Secret::new(
            format!("key(stretch -> set_key) {number}"),
            format!("{number:04}-Hq3vT8xW1pLm6RzYc5NbJ0dGs7A"),
        )
    }
}

/// A whole, plain copy of that key.
pub fn copy_of_key(address: u64, number: usize) -> Row {
    let key = key_by_use(number);
    Row {
        secret: key.name,
        length: 32,
        content: key.value,
        tags: vec![15; 32],
        positions: (0..32).collect(),
        ..copy(address, None)
    }
}

/// As [`scenario`], with this many keys that were found by their use.
pub fn scenario_with_keys(rest: &str, keys: usize) -> Scenario {
    let mut scenario = scenario(rest);
    scenario.script.secrets.extend((0..keys).map(key_by_use));
    scenario
}

/// The row, after a comparison with a twin.
pub fn compared(mut row: Row, finding: TwinFinding) -> Row {
    row.assessment.twins = Some(finding);
    row
}

/// The row, as one that the program of an `exec` step holds in its heap.
pub fn in_program(mut row: Row) -> Row {
    row.holder = Holder {
        owner: Some(Owner::Process),
        pid: Some(7),
        region: Some("heap".into()),
        in_program: true,
        ..row.holder
    };
    row
}

pub fn findings(before: Vec<Row>, after: Vec<Row>) -> Findings {
    let snapshot = |name: &str, rows: Vec<Row>| Snapshot {
        name: name.into(),
        guest_ns: 1,
        instructions: 2,
        guarded_allocations: 0,
        exposures: vec![Exposure {
            has_entered: true,
            secret: "pw".into(),
            exposed: (0..8)
                .map(|at| {
                    let is_copy =
                        |row: &&Row| row.secret == "pw" && row.assessment.material.is_none();
                    rows.iter()
                        .filter(is_copy)
                        .any(|row| row.positions.contains(&at))
                })
                .collect(),
        }],
        rows,
    };
    Findings {
        releases: Vec::new(),
        snapshots: vec![snapshot("before", before), snapshot("after", after)],
        ..Findings::default()
    }
}

/// A call stack. `functions` names them innermost first, with spaces between them.
pub fn stack(functions: &str) -> Vec<Frame> {
    let frame = |(line, function): (u32, &str)| Frame {
        function: function.into(),
        object: "/bin/server".into(),
        source: Some(("server.c".into(), line)),
        is_inlined: false,
        unresolved: None,
        shape: None,
    };
    (10..).zip(functions.split(' ')).map(frame).collect()
}

/// The whole secret, as the NE2000 receives it at 1 ms.
pub fn arrival() -> Flow {
    Flow {
        is_relocation: false,
        freed_by: None,
        loaded_by: None,
        secret: "pw".into(),
        parent: None,
        medium: Medium::Nic,
        address: 0x4c00,
        length: 8,
        positions: Vec::from_iter(std::iter::once(0..8)),
        has_unknown_positions: false,
        is_mixed: false,
        written_ns: 1_000_000,
        overwritten_ns: None,
        is_folded: false,
        holder: Holder::default(),
        writer: Writer::Device("ne2000".into()),
    }
}

/// The whole secret, as `process` writes it to its heap at 2 ms.
pub fn store_by(process: &str, stack: u32, parent: u32, address: u64) -> Flow {
    Flow {
        parent: Some(parent),
        medium: Medium::Ram,
        address,
        written_ns: 2_000_000,
        holder: Holder {
            owner: Some(Owner::Process),
            pid: Some(7),
            process: Some(process.into()),
            region: Some("heap".into()),
            ..Holder::default()
        },
        writer: Writer::Code(Code {
            cpu: 0,
            pc: 0x40_1000,
            instruction: "mov qword ptr [rdi], rax".into(),
            pid: Some(7),
            process: Some(process.into()),
            in_interrupt: false,
            stack,
        }),
        ..arrival()
    }
}

/// The secret arrives, `process` reads it into a buffer that it wipes, and copies that to one that
/// it keeps. Each snapshot has one row.
pub fn traced(process: &str) -> Findings {
    let row = |address, flow| Row {
        flows: vec![flow],
        ..copy(address, Some(process))
    };
    let mut findings = findings(vec![row(0x1000, 1)], vec![row(0x2000, 2)]);
    findings.snapshots[0].guest_ns = 2_500_000;
    findings.snapshots[1].guest_ns = 9_000_000;
    findings.stacks = vec![stack("receive main"), stack("memcpy strdup parse main")];
    let wiped = Flow {
        overwritten_ns: Some(4_000_000),
        ..store_by(process, 0, 0, 0x1000)
    };
    let kept = Flow {
        written_ns: 3_000_000,
        ..store_by(process, 1, 1, 0x2000)
    };
    findings.flows = vec![arrival(), wiped, kept];
    findings
}

/// As [`traced`], but `process` does not wipe its first buffer. It frees it in `logout` at 3.5 ms,
/// between the snapshots, and the bytes are overwritten 500 µs later. No row is left at `after`.
pub fn released(process: &str) -> Findings {
    let mut findings = traced(process);
    findings.stacks.push(stack("free logout main"));
    findings.flows[1].freed_by = Some(2);
    let Writer::Code(freed_by) = store_by(process, 2, 0, 0).writer else {
        unreachable!("a process's store is written by code");
    };
    findings.releases = vec![Release {
        guest_ns: 3_500_000,
        kind: ReleaseKind::Free,
        is_file_copy: false,
        freed_by,
        rows: vec![in_program(findings.snapshots[0].rows[0].clone())],
        cleared_ns: Some(4_000_000),
    }];
    findings.snapshots[1].rows.clear();
    findings.snapshots[1].exposures[0].exposed.fill(false);
    findings
}

/// As [`traced`], but the kernel then duplicates the kept buffer's page and moves the duplicate,
/// which is the row at `after`. The process frees the original in `logout`.
pub fn relocated(process: &str) -> Findings {
    let mut findings = traced(process);
    let stacks = ["free logout main", "copy_page wp_page_copy count main"];
    findings.stacks.extend(stacks.map(stack));
    findings.flows[2].freed_by = Some(2);
    findings.flows.extend([2, 3].map(|parent| Flow {
        is_relocation: true,
        written_ns: 5_000_000,
        ..store_by(process, 3, parent, 0x5000)
    }));
    findings.snapshots[1].rows[0].flows = vec![4];
    findings
}

pub fn new_run<'a>(scenario: &'a Scenario, findings: &'a Findings) -> NewRun<'a> {
    NewRun {
        name: RunName::Numbered(&scenario.name),
        scenario,
        judged_as: &Kernel::Debian,
        kernel_args: "quiet",
        versions: Default::default(),
        seed: 0,
        tracking: "always",
        findings,
        failure: None,
        recipe: None,
        baseline: None,
    }
}

/// A store in a temporary folder of its own.
pub struct TempStore {
    pub folder: TempDir,
    pub store: PathBuf,
}

impl TempStore {
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = folder.path().join("linger.db");
        Self { folder, store }
    }

    pub fn with_run(findings: &Findings) -> Self {
        let site = Self::empty();
        site.save(&new_run(&scenario(""), findings));
        site
    }

    pub fn save(&self, run: &NewRun) -> String {
        linger_queries::save(&self.store, run).unwrap()
    }

    pub fn file_count(&self) -> usize {
        fs::read_dir(&self.folder).unwrap().count()
    }

    /// Runs a query, and returns each row with `|` between its values.
    pub fn select(&self, sql: &str) -> Vec<String> {
        let text = |value: &Value| match value {
            Value::Null => "NULL".to_owned(),
            Value::Integer(number) => number.to_string(),
            Value::Text(text) => text.clone(),
            other => format!("{other:?}"),
        };
        let result = Store::open(&self.store).unwrap().query(sql, None).unwrap();
        let line = |row: &Vec<Value>| row.iter().map(text).collect::<Vec<_>>().join("|");
        result.rows.iter().map(line).collect()
    }
}
