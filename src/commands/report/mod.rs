//! `linger report`, and the option `--report` of `check` and `exec`.

mod suite;

use std::path::Path;

use linger_queries::{MissingRun, Report, Run, Store, report_without_runs};

use super::check::outcome::Outcome;
use crate::answers;
use crate::arguments::{self, Shared};
use crate::failure::{Failure, Result};
use crate::output::{count, write_private};

pub fn execute(arguments: &arguments::Report, shared: &Shared) -> Result {
    let store = Store::open(&shared.store)?;
    let (runs, missing) = match &arguments.runs[..] {
        [] if arguments.all => suite::of_store(&store)?,
        [] if arguments.suite => suite::of_last_check(&store)?,
        [] => (vec![store.run(shared.run.as_deref())?], Vec::new()),
        names => (named(&store, names)?, Vec::new()),
    };
    let page = store.report(&Report {
        runs: &runs,
        missing: &missing,
        compares: arguments.runs.len() == 2 && !arguments.suite,
        reveal: arguments.reveal,
        cure: answers::cure,
    })?;
    write_private(&arguments.output, &shared.store, page.as_bytes())?;
    runs.iter().try_for_each(answers::verdict)?;
    match missing.len() as u64 {
        0 => Ok(()),
        lacking => Err(Failure::no_verdict(format!(
            "no verdict: the store lacks {} of the suite, which the page lists",
            count(lacking, "run")
        ))),
    }
}

fn named(store: &Store, names: &[String]) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for name in names {
        let run = store.run(Some(name))?;
        if runs.contains(&run) {
            return Err(Failure::bad_input(format!(
                "the run `{name}` is named twice; name two different runs or more"
            )));
        }
        runs.push(run);
    }
    Ok(runs)
}

/// Writes the page that stands in until the runs have ended. A bad path is then found before any run,
/// and if linger is killed, an earlier page cannot be mistaken for this one.
pub fn write_unfinished(output: &Path, command: &str, store: &Path) -> Result {
    if output == "-" {
        return Err(Failure::bad_input(
            "--report needs a file, since the verdicts go to standard output",
        ));
    }
    let page = report_without_runs(&[MissingRun {
        title: format!("linger {command}"),
        reason: "the command did not finish".into(),
    }])?;
    write_private(output, store, page.as_bytes())
}

pub fn write(output: &Path, outcomes: &[Outcome], reveal: bool, store: &Path) -> Result {
    let unstored = outcomes.iter().filter(|it| it.run.is_none());
    let missing = Vec::from_iter(unstored.map(|it| MissingRun {
        title: it.title.clone(),
        reason: it.failure.clone().unwrap_or_default(),
    }));
    let names = Vec::from_iter(outcomes.iter().filter_map(|it| it.run.clone()));
    let page = if names.is_empty() {
        report_without_runs(&missing)?
    } else {
        let store = Store::open(store)?;
        store.report(&Report {
            runs: &named(&store, &names)?,
            missing: &missing,
            compares: false,
            reveal,
            cure: answers::cure,
        })?
    };
    write_private(output, store, page.as_bytes())
}
