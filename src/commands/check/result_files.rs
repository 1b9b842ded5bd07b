//! The files that `check` and `exec` read and write beside the store: the baseline and the reports.

use std::path::Path;

use linger_pipeline::Plan;
use linger_queries::baseline::{Baseline, Scope};

use super::outcome::Outcome;
use super::{baseline_file, comparison, junit, sarif};
use crate::arguments::{Results, Shared};
use crate::commands::report;
use crate::failure::{Failure, Result};
use crate::output::{Format, is_same_file, note, print, write_private};

pub struct ResultFiles<'a> {
    options: &'a Results,
    shared: &'a Shared,
    baseline: Option<Baseline>,
}

impl<'a> ResultFiles<'a> {
    /// `saved` is the file of `--save`. This must come before any input is read.
    pub fn open(
        command: &str,
        options: &'a Results,
        shared: &'a Shared,
        saved: Option<&Path>,
    ) -> Result<Self> {
        let named = [
            ("--baseline", options.baseline.as_deref()),
            ("--junit", options.junit.as_deref()),
            ("--sarif", options.sarif.as_deref()),
            ("--report", options.report.as_deref()),
            ("--save", saved),
            ("--store", Some(&*shared.store)),
        ];
        let files = Vec::from_iter(
            named
                .into_iter()
                .filter_map(|(option, path)| Some((option, path?))),
        );
        for (at, (option, path)) in files.iter().enumerate() {
            match files[at + 1..].iter().find(|it| is_same_file(path, it.1)) {
                Some(("--store", _)) => {
                    let path = path.display();
                    return Err(Failure::bad_input(format!(
                        "{path} is the store; name another file"
                    )));
                }
                Some((other, _)) => {
                    return Err(Failure::bad_input(format!(
                        "{option} and {other} name the same file"
                    )));
                }
                None => {}
            }
        }
        let mut files = Self {
            options,
            shared,
            baseline: None,
        };
        files.write_placeholders(command)?;
        let baseline =
            (options.baseline.as_ref()).map(|it| baseline_file::read(it, options.update_baseline));
        files.baseline = baseline.transpose()?;
        Ok(files)
    }

    pub fn apply_baseline(&self, plan: &mut Plan) {
        let scope = Scope::of(&plan.scenario);
        plan.baseline =
            (self.baseline.as_ref()).map(|it| it.acceptance(&scope, self.options.update_baseline));
    }

    /// Writes reports which say that linger has not finished. A bad path is then found before any run,
    /// and if linger is killed or refuses its input, an earlier report cannot be mistaken for this one.
    fn write_placeholders(&self, command: &str) -> Result {
        if let Some(path) = &self.options.report {
            report::write_unfinished(path, command, &self.shared.store)?;
        }
        let is_file = |path: &&Path| *path != "-";
        if let Some(path) = self.options.junit.as_deref().filter(is_file) {
            write_private(path, &self.shared.store, &junit::unfinished()?)?;
        }
        if let Some(path) = self.options.sarif.as_deref().filter(is_file) {
            write_private(path, &self.shared.store, &sarif::unfinished())?;
        }
        Ok(())
    }

    /// Compares the runs with the baseline or updates it, and then writes the reports.
    pub fn finish(&self, outcomes: &[Outcome], reveal: bool) -> Result {
        let (options, store) = (self.options, &self.shared.store);
        let text = match options.baseline.as_ref().zip(self.baseline.as_ref()) {
            Some((path, _)) if options.update_baseline => {
                let reviews = Vec::from_iter(outcomes.iter().filter_map(Outcome::passing_review));
                let changes = (!reviews.is_empty()).then(|| baseline_file::update(path, &reviews));
                comparison::of_update(path, changes.transpose()?.as_ref(), outcomes)
            }
            Some((path, baseline)) => comparison::against_baseline(path, baseline, outcomes),
            None => String::new(),
        };
        match self.shared.format {
            Format::Table => print(&text)?,
            _ if text.is_empty() => {}
            _ => note(&text),
        }
        let baseline = self.baseline.as_ref().filter(|_| !options.update_baseline);
        if let Some(path) = &options.junit {
            write_private(path, store, &junit::report(outcomes, baseline)?)?;
        }
        if let Some(path) = &options.sarif {
            write_private(path, store, &sarif::report(outcomes, baseline, store)?)?;
        }
        if let Some(path) = &options.report {
            report::write(path, outcomes, reveal, store)?;
        }
        Ok(())
    }
}
