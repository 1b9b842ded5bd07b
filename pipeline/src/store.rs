//! The last stage: judging a run's checks and saving the run.

use std::path::Path;

use linger_emulator::{Outcome, Tracking};
use linger_queries::{NewRun, Recipe, RunName};
use linger_scenario_format::script::{Action, Script, Secret};
use linger_scenario_format::{Kernel, mask_secrets};

use crate::{Built, Error, Plan, Result};

const CONSOLE_LINES: usize = 30;

/// A run that has been saved in a store.
pub struct Stored {
    /// The run's name in the store.
    pub name: String,
    /// Every secret of the run, including watched values and those that the guest declared.
    pub secrets: Vec<Secret>,
    /// The last lines of the guest's console, if they help to explain a failed run.
    console: String,
}

impl Stored {
    /// Appends the end of the console to the reason why the run has no verdict.
    pub fn explain(&self, reason: &str) -> String {
        match self.console.as_str() {
            "" => reason.to_owned(),
            console => format!("{reason}\nThe console ends with:\n{console}"),
        }
    }
}

impl Plan {
    /// Judges the scenario's checks against `outcome`, and adds the run to the SQLite file `store`.
    /// A run that failed part of the way through is saved too, with the reason.
    pub fn store(
        &self,
        built: &Built,
        outcome: &Outcome,
        store: &Path,
        name: RunName,
    ) -> Result<Stored> {
        let job = &built.job;
        let snapshots = Vec::from_iter(outcome.findings.snapshots.iter().map(|it| &*it.name));
        let from_guest = [&outcome.born[..], &outcome.logged, &outcome.keys].concat();
        let scenario = self.scenario.as_played(&from_guest, &outcome.findings);
        let secrets = &scenario.script.secrets;
        let failure = match (&outcome.failure, job.tracking) {
            (Some(failure), _) => Some(mask_secrets(&failure.message, secrets)),
            (None, Tracking::Off) => Some("tracking was off".to_owned()),
            (None, _) => None,
        };
        let run = NewRun {
            name,
            scenario: &scenario,
            judged_as: match (built.has_secure_deallocation, &self.scenario.guest.kernel) {
                (true, Kernel::StockNewest | Kernel::SecureNewest) => &Kernel::SecureNewest,
                (true, _) => &Kernel::Secure,
                (false, kernel) => kernel,
            },
            kernel_args: &job.hardware.kernel_args,
            versions: built.versions.clone(),
            seed: job.seed,
            tracking: tracking_name(job.tracking),
            findings: &outcome.findings,
            failure,
            baseline: self.baseline.as_ref(),
            recipe: self.invocation.clone().map(|invocation| Recipe {
                invocation,
                fingerprints: self.fingerprints(built),
            }),
        };
        // The guest has already run, so no error from here on counts as bad input.
        let name = linger_queries::save(store, &run)
            .map_err(|error| Error::NoVerdict(error.to_string()))?;

        // A program that ran to its end has shown its own output. The console holds only the boot.
        let console = (outcome.failure.as_ref())
            .filter(|_| !last_program_has_ended(&scenario.script, &snapshots))
            .map(|failure| console_end(&failure.console, secrets));
        Ok(Stored {
            name,
            console: console.unwrap_or_default(),
            secrets: scenario.script.secrets,
        })
    }
}

/// The name of a tracking mode, as `--tracking` takes it and as the store records it.
pub fn tracking_name(tracking: Tracking) -> &'static str {
    match tracking {
        Tracking::Elastic => "elastic",
        Tracking::Always => "always",
        Tracking::Unsampled => "unsampled",
        Tracking::Off => "off",
    }
}

fn last_program_has_ended(script: &Script, snapshots: &[&str]) -> bool {
    match script.steps.last().map(|step| &step.action) {
        Some(Action::Exec(exec)) => snapshots.contains(&&*exec.after_snapshot),
        _ => false,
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
        let secret = Secret::new("pw", "a=b\u{e9}cdefg");
        let console = "boot\r\n".repeat(100) + "login: a=b\u{e9}cdefg\r\n\r\n";
        let end = console_end(console.as_bytes(), &[secret]);
        assert_eq!(end.lines().count(), CONSOLE_LINES);
        assert!(end.ends_with("  | boot\n  | login: **********\n"), "{end}");
    }
}
