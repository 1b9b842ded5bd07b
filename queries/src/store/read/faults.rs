//! Reads the faults that Kefence reported.

use super::frames::StoredFrame;
use super::runs::Run;
use crate::error::{Error, Result};
use crate::store::file::Store;
use crate::store::masks::Masks;
use crate::store::query::{ResultSet, Value};

const ONE_FAULT: &str = sql!("read/fault");

/// A row of the view `faults`.
pub struct StoredFault {
    pub id: i64,
    pub kind: String,
    pub access: String,
    pub outcome: FaultOutcome,
    pub offset: i64,
    pub size: u64,
    pub allocator: Option<StoredCallSite>,
    pub freer: Option<StoredCallSite>,
    pub task: Option<String>,
    pub task_pid: Option<u32>,
    pub instruction: String,
    pub frames: Vec<StoredFrame>,
    pub caller: Option<String>,
    pub secret: Option<String>,
    pub tainted_bytes: u64,
    pub reached_secret: bool,
    pub flow_id: Option<i64>,
}

/// The call that allocated or freed a guarded buffer.
pub struct StoredCallSite {
    pub function: String,
    pub source_line: Option<String>,
    pub module: Option<String>,
}

/// What the kernel did with the task that caused a fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FaultOutcome {
    Stopped,
    /// A free found the fault, so there was no access to stop.
    FoundByFree,
    /// The kernel mapped a page with this protection at the address, and the task continued.
    PageMapped(String),
}

impl From<String> for FaultOutcome {
    fn from(stored: String) -> Self {
        match &*stored {
            "stop" => Self::Stopped,
            "go-on" => Self::FoundByFree,
            _ => Self::PageMapped(stored),
        }
    }
}

impl StoredFault {
    pub fn is_use_after_free(&self) -> bool {
        self.kind == "stale"
    }
}

impl Store {
    /// The run's faults, in the order in which they were reported.
    pub fn fault_ids(&self, run: &Run) -> Result<Vec<i64>> {
        let sql = sql!("read/faults");
        self.all(sql, [&run.name], |it| it.get(0))
    }

    pub fn run_of_fault(&self, id: i64) -> Result<Run> {
        let sql = sql!("read/run_of_fault");
        let name: Option<String> = self.all(sql, [id], |row| row.get(0))?.pop();
        self.run(Some(&name.ok_or(Error::NoFault(id))?))
    }

    pub fn fault(&self, id: i64, masks: &Masks) -> Result<StoredFault> {
        let frames = self.frames_by(sql!("read/fault_frames"), id, masks)?;
        self.one(ONE_FAULT, [id], |row| {
            let site = |columns: [&str; 3]| -> rusqlite::Result<_> {
                let [function, line, module] = columns.map(|it| masks.get(row, it));
                let (source_line, module) = (line?, module?);
                Ok(function?.map(|function| StoredCallSite {
                    function,
                    source_line,
                    module,
                }))
            };
            Ok(StoredFault {
                id,
                kind: row.get("kind")?,
                access: row.get("access")?,
                outcome: row.get::<_, String>("outcome")?.into(),
                offset: row.get("offset")?,
                size: row.get("size")?,
                allocator: site(["allocator", "allocator_line", "module"])?,
                freer: site(["freer", "freer_line", "freer_module"])?,
                task: masks.get(row, "task")?,
                task_pid: row.get("task_pid")?,
                instruction: row.get("instruction")?,
                frames,
                caller: masks.get(row, "caller")?,
                secret: row.get("secret")?,
                tainted_bytes: row.get("tainted_bytes")?,
                reached_secret: row.get("reached_secret")?,
                flow_id: row.get("flow_id")?,
            })
        })
    }

    /// Every column of the fault's row in the view, with names masked.
    pub fn fault_record(&self, id: i64, masks: &Masks) -> Result<ResultSet> {
        let mut statement = self.connection.prepare(ONE_FAULT)?;
        let columns = Vec::from_iter(statement.column_names().map(str::to_owned));
        let frames = self.fault(id, masks)?.frames;
        let stack = Vec::from_iter(frames.iter().map(|it| &*it.function)).join(" < ");
        let cells = statement.query_one([id], |row| {
            let cell = |column: &String| {
                Ok(match row.get(&**column)? {
                    _ if column == "stack" => stack.clone().into(),
                    Value::Text(text) => masks.apply(text).into(),
                    other => other,
                })
            };
            columns.iter().map(cell).collect()
        })?;
        let columns = Vec::from_iter(columns.iter().map(String::as_str));
        Ok(ResultSet::new(&columns, vec![cells]))
    }
}
