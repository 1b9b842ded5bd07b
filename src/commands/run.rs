//! `linger run`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use linger_build_cache::Cache;
use linger_emulator::{Job, Tracking};
use linger_queries::{NewRun, Store};
use linger_scenario_format::script::Secret;
use linger_scenario_format::{Options, Scenario, mask_secrets};

use crate::answers::{self, Whereabouts};
use crate::arguments::{Run, Shared, tracking_name};
use crate::failure::{Failure, Result};
use crate::hardware;
use crate::output::{Format, note, print};
use crate::progress::Stages;

const CONSOLE_LINES: usize = 30;

pub fn execute(arguments: &Run, shared: &Shared) -> Result {
    let options = Options {
        seed: arguments.seed,
        secrets: arguments
            .secrets
            .iter()
            .map(secret)
            .collect::<Result<_>>()?,
        append: arguments.append.clone(),
        kernel: arguments.kernel,
    };
    let scenario = Scenario::load(&arguments.scenario, &options)?;
    linger_queries::compile_checks(&scenario)?;
    linger_queries::check_can_save(&shared.store, arguments.name.as_deref())?;
    let own_library = hardware::own_library()?;

    let stages = Arc::new(Stages::default());
    let played = play_and_save(arguments, shared, &scenario, own_library, &stages);
    stages.close();
    let Played { name, console } = played?;
    if let Some(wanted) = arguments.name.as_ref().filter(|&wanted| *wanted != name) {
        note(&format!("Another run took the name `{wanted}` meanwhile."));
    }
    note(&format!(
        "Stored the run `{name}` in {}",
        shared.store.display()
    ));

    let store = Store::open(&shared.store)?;
    let run = store.run(Some(&name))?;
    show(&store, &run, arguments.reveal, shared.format)?;
    answers::verdict(&run).map_err(|mut failure| {
        if !console.is_empty() {
            failure.message += &format!("\nThe console ends with:\n{console}");
        }
        failure
    })
}

/// Not left to clap, whose message would repeat the value.
fn secret(argument: &OsString) -> Result<Secret> {
    let mut parts = argument.as_bytes().splitn(2, |&byte| byte == b'=');
    match (parts.next(), parts.next()) {
        (Some(name), Some(value)) => Ok(Secret {
            name: String::from_utf8_lossy(name).into_owned(),
            value: value.to_vec(),
        }),
        _ => Err(Failure::bad_input(
            "--secret needs NAME=VALUE, and this one has no `=`",
        )),
    }
}

struct Played {
    name: String,
    /// Empty unless the run failed.
    console: String,
}

fn play_and_save(
    arguments: &Run,
    shared: &Shared,
    scenario: &Scenario,
    own_library: Option<PathBuf>,
    stages: &Arc<Stages>,
) -> Result<Played> {
    let build_stages = stages.clone();
    let cache = Arc::new(Cache::open(Arc::new(move |event| {
        build_stages.show_build(event)
    }))?);
    let built = hardware::build(&cache, &scenario.guest, own_library)?;
    let job = Job {
        library: built.library,
        hardware: built.hardware,
        script: scenario.script.clone(),
        seed: arguments.seed,
        tracking: arguments.tracking,
    };
    let secrets = &job.script.secrets;
    let outcome = linger_emulator::run(&job, &mut |event| stages.show_emulator(event, &job.script));
    stages.finish_emulator(matches!(&outcome, Ok(outcome) if outcome.failure.is_none()));
    let outcome = outcome.map_err(|error| match error {
        linger_emulator::Error::Symbol(message) => Failure::bad_input(message),
        _ => Failure::no_verdict(mask_secrets(&error.to_string(), secrets)),
    })?;

    let failure = match (&outcome.failure, job.tracking) {
        (Some(failure), _) => Some(mask_secrets(&failure.message, secrets)),
        (None, Tracking::Off) => Some("tracking was off".to_owned()),
        (None, Tracking::Always) => None,
    };
    let run = NewRun {
        name: arguments.name.as_deref(),
        scenario,
        kernel: scenario.guest.kernel.name(),
        kernel_args: &job.hardware.kernel_args,
        versions: built.versions,
        seed: job.seed,
        tracking: tracking_name(job.tracking),
        findings: &outcome.findings,
        failure,
    };
    let console = outcome
        .failure
        .map(|failure| console_end(&failure.console, secrets));
    Ok(Played {
        // Whatever stops this, it is too late to call it bad input.
        name: linger_queries::save(&shared.store, &run).map_err(Failure::no_verdict)?,
        console: console.unwrap_or_default(),
    })
}

fn console_end(console: &[u8], secrets: &[Secret]) -> String {
    let text = mask_secrets(&String::from_utf8_lossy(console), secrets);
    let lines: Vec<_> = text.trim_end().lines().collect();
    let last = &lines[lines.len().saturating_sub(CONSOLE_LINES)..];
    let quoted = last
        .iter()
        .map(|line| format!("  | {}\n", line.trim_matches('\r')));
    quoted.collect()
}

fn show(store: &Store, run: &linger_queries::Run, reveal: bool, format: Format) -> Result {
    // Zeros from a run with no verdict would read as a clean machine.
    if format == Format::Table && run.failure.is_none() {
        print(answers::timeline(store, run)? + "\n")?;
    }
    Whereabouts::new(store, run, None, None, reveal)?.print(format)?;
    match (answers::checks(store, run, reveal)?, format) {
        (checks, _) if checks.is_empty() => {}
        (checks, Format::Table) => print(format!("\nChecks:\n{checks}"))?,
        (checks, _) => note(&format!("Checks:\n{checks}")),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_console_is_cut_to_its_end_and_masked() {
        let secret = secret(&"pw=a=b\u{e9}cdefg".into()).unwrap();
        let console = "boot\r\n".repeat(100) + "login: a=b\u{e9}cdefg\r\n\r\n";
        let end = console_end(console.as_bytes(), &[secret]);
        assert_eq!(end.lines().count(), CONSOLE_LINES);
        assert!(end.ends_with("  | boot\n  | login: **********\n"), "{end}");
    }
}
