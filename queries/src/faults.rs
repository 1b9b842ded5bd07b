//! Stores and reads the reports of Kefence.

use linger_records::{CallSite, Fault};
use rusqlite::{Connection, OptionalExtension, params};

use crate::error::{Error, Result};
use crate::holder::task_name;
use crate::masks::Masks;
use crate::query::{ResultSet, Value};
use crate::runs::{CheckResult, Run};
use crate::save_flows::{SavedFlows, hex_address};
use crate::store::{Store, collect};
use crate::trace::StoredFrame;

const ONE_FAULT: &str = include_str!("../sql/read/fault.sql");

/// A row of `faults`.
pub struct StoredFault {
    pub id: i64,
    pub kind: String,
    pub access: String,
    pub outcome: String,
    pub offset: i64,
    pub size: u64,
    /// Each is a function, with its line and its module.
    pub allocator: Option<String>,
    pub freer: Option<String>,
    pub task: Option<String>,
    pub instruction: String,
    pub frames: Vec<StoredFrame>,
    pub secret: Option<String>,
    pub tainted_bytes: u64,
    pub reached_secret: bool,
    pub flow_id: Option<i64>,
}

pub(crate) fn insert(
    connection: &Connection,
    run_id: i64,
    faults: &[Fault],
    flows: &SavedFlows,
) -> Result<()> {
    let line = |site: &CallSite| (site.source.as_ref()).map(|(file, at)| format!("{file}:{at}"));
    let mut statement = connection.prepare(include_str!("../sql/write/fault.sql"))?;
    for fault in faults {
        let (report, held) = (&fault.report, fault.held.as_ref());
        let freed = report.freed.as_ref();
        statement.execute(params![
            run_id,
            fault.guest_ns,
            report.kind,
            report.access,
            report.outcome,
            report.alignment,
            hex_address(report.address),
            report.address.wrapping_sub(report.buffer).cast_signed(),
            report.size,
            report.allocated.module,
            report.allocated.function,
            line(&report.allocated),
            freed.map(|it| &it.module),
            freed.map(|it| &it.function),
            freed.and_then(line),
            flows.stack_id(fault.code.stack),
            fault.code.instruction,
            fault.code.pid,
            fault.code.process,
            held.map(|it| &it.secret),
            held.map_or(0, |it| it.tainted_bytes),
            held.is_some_and(|it| it.is_reached),
            held.and_then(|it| it.flow).map(|it| flows.id(it)),
        ])?;
    }
    Ok(())
}

impl Store {
    /// In the order in which they were reported.
    pub fn fault_ids(&self, run: &Run) -> Result<Vec<i64>> {
        let sql = include_str!("../sql/read/faults.sql");
        Ok(collect(&self.connection, sql, [&run.name], |it| it.get(0))?)
    }

    pub fn run_of_fault(&self, id: i64) -> Result<Run> {
        let sql = include_str!("../sql/read/run_of_fault.sql");
        let name = self
            .connection
            .query_one(sql, [id], |row| row.get::<_, String>(0));
        self.run(Some(&name.optional()?.ok_or(Error::NoFault(id))?))
    }

    pub fn faults_found_by(&self, run: &Run, check: &CheckResult) -> Result<Vec<i64>> {
        let sql = include_str!("../sql/read/check_faults.sql");
        let parameters = params![run.name, check.seq];
        Ok(collect(&self.connection, sql, parameters, |it| it.get(0))?)
    }

    pub fn fault(&self, id: i64, masks: &Masks) -> Result<StoredFault> {
        let frames = self.frames_by(include_str!("../sql/read/fault_frames.sql"), id, masks)?;
        Ok(self.connection.query_one(ONE_FAULT, [id], |row| {
            let site = |columns: [&str; 3]| -> rusqlite::Result<_> {
                let [function, line, module] = columns.map(|it| masks.get(row, it));
                let place = Vec::from_iter(line?.into_iter().chain(module?)).join(", in ");
                Ok(function?.map(|it| format!("{it} ({place})")))
            };
            Ok(StoredFault {
                id,
                kind: row.get("kind")?,
                access: row.get("access")?,
                outcome: row.get("outcome")?,
                offset: row.get("offset")?,
                size: row.get("size")?,
                allocator: site(["allocator", "allocator_line", "module"])?,
                freer: site(["freer", "freer_line", "freer_module"])?,
                task: task_name(masks.get(row, "task")?.as_deref(), row.get("task_pid")?),
                instruction: row.get("instruction")?,
                frames,
                secret: row.get("secret")?,
                tainted_bytes: row.get("tainted_bytes")?,
                reached_secret: row.get("reached_secret")?,
                flow_id: row.get("flow_id")?,
            })
        })?)
    }

    /// Its row of the view, with names masked.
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
