//! Made-up runs. The tests of the `linger` command use them too.
#![allow(dead_code, reason = "each test program uses some of these")]

use std::fs;
use std::path::PathBuf;

use linger_queries::{NewRun, Store, Value};
use linger_records::{Exposure, Findings, Form, Holder, Place, Row, Snapshot};
use linger_scenario_format::{Options, Scenario};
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

pub fn findings(before: Vec<Row>, after: Vec<Row>) -> Findings {
    let snapshot = |name: &str, rows: Vec<Row>| Snapshot {
        name: name.into(),
        guest_ns: 1,
        instructions: 2,
        exposures: vec![Exposure {
            secret: "pw".into(),
            exposed: (0..8)
                .map(|at| rows.iter().any(|row| row.positions.contains(&at)))
                .collect(),
        }],
        rows,
    };
    Findings {
        snapshots: vec![snapshot("before", before), snapshot("after", after)],
        ..Findings::default()
    }
}

pub fn new_run<'a>(scenario: &'a Scenario, findings: &'a Findings) -> NewRun<'a> {
    NewRun {
        name: None,
        scenario,
        kernel_args: "quiet",
        versions: Default::default(),
        seed: 0,
        tracking: "always",
        findings,
        failure: None,
    }
}

/// A folder of its own, with room for a store.
pub struct Site {
    pub folder: TempDir,
    pub store: PathBuf,
}

impl Site {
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

    /// Each row, with `|` between its values.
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
