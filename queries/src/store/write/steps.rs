//! Stores each step that began, with its secrets masked.

use linger_scenario_format::Masker;
use linger_scenario_format::script::Action;
use rusqlite::{Connection, params};

use super::new_run::NewRun;
use crate::error::Result;

pub fn insert(connection: &Connection, run_id: i64, run: &NewRun, masker: &Masker) -> Result<()> {
    let (script, played) = (&run.scenario.script, &run.findings.steps);
    let steps = Vec::from_iter(script.steps.iter().zip(played));
    let texts =
        (steps.iter()).flat_map(|(step, it)| [step.label.as_bytes(), &it.output, &it.kernel_log]);
    let texts = Vec::from_iter(texts);
    // One call masks all the texts, because each call goes through every spelling of the secrets.
    let masked = masker.mask(&texts.join(&0));
    let mut texts = texts.iter().scan(0, |start, text| {
        *start += text.len() + 1;
        // SQLite's functions take a NUL for the end of a text.
        Some(
            String::from_utf8_lossy(&masked[*start - text.len() - 1..*start - 1])
                .replace('\0', "\u{fffd}"),
        )
    });
    let mut statement = connection.prepare(sql!("write/step"))?;
    for (seq, (step, played)) in (1..).zip(&steps) {
        let status = match step.action {
            Action::Run { .. } | Action::Exec(_) => played.exit_status,
            _ => played.has_succeeded.then_some(0),
        };
        let failure =
            (!played.has_succeeded).then(|| run.failure.as_deref().unwrap_or("the step failed"));
        let (text, output, kernel_log) = (texts.next(), texts.next(), texts.next());
        let times = (played.started_ns, played.ended_ns);
        statement.execute(params![
            run_id, seq, text, status, failure, times.0, times.1, output, kernel_log
        ])?;
    }
    Ok(())
}
