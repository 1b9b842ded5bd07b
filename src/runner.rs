//! Takes a scenario from its file to a stored run, for `run` and `check`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use linger_build_cache::Cache;
use linger_emulator::{Event, Job, Tracking};
use linger_guest_images::{KernelSource, KernelSpec};
use linger_queries::{NewRun, RunName};
use linger_scenario_format::script::{Action, Secret, Step};
use linger_scenario_format::{Kernel, Options, Scenario, mask_secrets};

use crate::arguments::{Play, tracking_name};
use crate::failure::{Failure, Result};
use crate::hardware::{self, Built};
use crate::progress::Stages;

const CONSOLE_LINES: usize = 30;

/// A scenario on one kernel, in which no mistake has been found.
pub struct Plan<'a> {
    pub scenario: Scenario,
    kernel: KernelSpec,
    arguments: &'a Play,
}

pub struct Played {
    pub name: String,
    /// Empty unless the run failed.
    pub console: String,
    /// Those that were watched or born too.
    pub secrets: Vec<Secret>,
}

pub fn open_cache(stages: &Arc<Stages>) -> Result<Arc<Cache>> {
    let stages = stages.clone();
    Ok(Cache::open(Arc::new(move |event| stages.show_build(event)))?.into())
}

impl<'a> Plan<'a> {
    pub fn new(path: &Path, kernel: Option<&Kernel>, arguments: &'a Play) -> Result<Self> {
        let options = Options {
            seed: arguments.seed,
            secrets: arguments
                .secrets
                .iter()
                .map(secret)
                .collect::<Result<_>>()?,
            append: arguments.append.clone(),
            kernel: kernel.cloned(),
            layers: arguments.layers.clone(),
            lifetimes: arguments.lifetimes.clone(),
        };
        Self::of(Scenario::load(path, &options)?, arguments)
    }

    pub fn of(mut scenario: Scenario, arguments: &'a Play) -> Result<Self> {
        linger_queries::compile_checks(&scenario)?;
        resolve_functions(&mut scenario)?;
        let kernel = KernelSpec {
            source: match &scenario.guest.kernel {
                Kernel::Debian => KernelSource::Debian,
                Kernel::Stock => KernelSource::Stock,
                Kernel::Secure => KernelSource::Secure,
                Kernel::Path(path) => KernelSource::Path(path.clone()),
            },
            vmlinux: arguments.vmlinux.clone(),
            patches: arguments.patches.clone(),
            config_fragments: arguments.config_fragments.clone(),
            modules: arguments.modules.clone(),
        };
        kernel.check()?;
        hardware::own_library()?;
        Ok(Self {
            scenario,
            kernel,
            arguments,
        })
    }

    pub fn build(&self, cache: &Arc<Cache>) -> Result<Built> {
        hardware::build(cache, &self.scenario.guest, &self.kernel)
    }

    /// `on_end` learns whether the guest got through every step.
    pub fn play(
        &self,
        built: Built,
        (store, name): (&Path, RunName),
        on_event: &mut dyn FnMut(Event),
        on_end: impl FnOnce(bool),
    ) -> Result<Played> {
        let job = Job {
            child_program: Job::THIS_PROGRAM.into(),
            save_machines_in: None,
            library: built.library,
            hardware: built.hardware,
            script: self.scenario.script.clone(),
            seed: self.arguments.seed,
            tracking: self.arguments.tracking,
        };
        let outcome = linger_emulator::run(&job, &built.cache, on_event);
        on_end(matches!(&outcome, Ok(outcome) if outcome.failure.is_none()));
        let outcome = outcome.map_err(|error| match error {
            linger_emulator::Error::Symbol(message) => Failure::bad_input(message),
            _ => Failure::no_verdict(mask_secrets(&error.to_string(), &job.script.secrets)),
        })?;

        let snapshots = Vec::from_iter(outcome.findings.snapshots.iter().map(|it| &*it.name));
        let of_guest = [&outcome.born[..], &outcome.logged].concat();
        let scenario = self.scenario.as_played(&of_guest, &snapshots);
        let secrets = &scenario.script.secrets;
        let failure = match (&outcome.failure, job.tracking) {
            (Some(failure), _) => Some(mask_secrets(&failure.message, secrets)),
            (None, Tracking::Off) => Some("tracking was off".to_owned()),
            (None, _) => None,
        };
        let run = NewRun {
            name,
            scenario: &scenario,
            judged_as: match built.has_secure_deallocation {
                true => &Kernel::Secure,
                false => &self.scenario.guest.kernel,
            },
            kernel_args: &job.hardware.kernel_args,
            versions: built.versions,
            seed: job.seed,
            tracking: tracking_name(job.tracking),
            findings: &outcome.findings,
            failure,
        };
        // A program that ran to its end has shown its own output, and the console only the boot.
        let has_ended = |step: &Step| matches!(&step.action, Action::Exec(it) if snapshots.contains(&&*it.after_snapshot));
        let console = (outcome.failure.as_ref())
            .filter(|_| !scenario.script.steps.last().is_some_and(has_ended));
        let console = console.map(|failure| console_end(&failure.console, secrets));
        Ok(Played {
            // Whatever stops this, it is too late to call it bad input.
            name: linger_queries::save(store, &run).map_err(Failure::no_verdict)?,
            console: console.unwrap_or_default(),
            secrets: scenario.script.secrets,
        })
    }
}

impl Played {
    /// Adds the console to the reason why the run has no verdict.
    pub fn explain(&self, reason: &str) -> String {
        match self.console.as_str() {
            "" => reason.to_owned(),
            console => format!("{reason}\nThe console ends with:\n{console}"),
        }
    }
}

/// Finds a function that is missing or inlined before the run, in a program of the host.
fn resolve_functions(scenario: &mut Scenario) -> Result {
    for step in &mut scenario.script.steps {
        let Action::Exec(exec) = &mut step.action else {
            continue;
        };
        let code = scenario.guest.contents_of(&exec.host_code);
        // A script's functions are those of its interpreter, which is the guest's.
        if code.first().is_some_and(|it| it.starts_with(b"\x7fELF")) {
            for (function, _) in &mut exec.returns {
                *function = linger_introspection::resolve_function(&code, function)
                    .map_err(Failure::bad_input)?;
            }
        }
    }
    Ok(())
}

/// Not left to clap, whose message would repeat the value.
pub fn secret(argument: &OsString) -> Result<Secret> {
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

fn console_end(console: &[u8], secrets: &[Secret]) -> String {
    let text = mask_secrets(&String::from_utf8_lossy(console), secrets);
    let lines: Vec<_> = text.trim_end().lines().collect();
    let last = &lines[lines.len().saturating_sub(CONSOLE_LINES)..];
    let quoted = last
        .iter()
        .map(|line| format!("  | {}\n", line.trim_matches('\r')));
    quoted.collect()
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
