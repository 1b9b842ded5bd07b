//! Stores the faults that Kefence reported.

use linger_records::{CallSite, Fault};
use rusqlite::{Connection, params};

use super::flows::{SavedFlows, hex_address};
use crate::error::Result;

pub fn insert(
    connection: &Connection,
    run_id: i64,
    faults: &[Fault],
    flows: &SavedFlows,
) -> Result<()> {
    let line = |site: &CallSite| (site.source.as_ref()).map(|(file, at)| format!("{file}:{at}"));
    let mut statement = connection.prepare(sql!("write/fault"))?;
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
