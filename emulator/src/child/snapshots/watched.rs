//! Finds the values that are not tainted, but only searched for: those that a scenario watches, and
//! those that the guest writes to a log.

use std::collections::BTreeSet;

use linger_records::{Exposure, Snapshot};
use linger_scenario_format::script::Script;
use linger_taint_engine::residue::{Area, Examined, Examiner};

use super::guest_logs::LoggedValues;
use super::releases::ReleaseLog;
use super::scan::{Examine, Scan, for_each_area, mark_found_by_search};
use crate::child::machine::Machine;
use crate::child::reporter::Reporter;
use crate::child::tracker::Tracker;
use crate::protocol::Report;

#[derive(Default)]
pub struct Watched {
    /// There is one for each watched value.
    pub examiners: Vec<Examiner>,
    logs: Vec<LoggedValues>,
    /// The names of the values that some snapshot has found.
    seen: BTreeSet<String>,
}

impl Watched {
    pub fn of(script: &Script) -> Self {
        let watched = script.watched.iter();
        Self {
            examiners: watched
                .map(|it| Examiner::new(&it.name, &it.value))
                .collect(),
            logs: (script.guest_logs.iter().cloned().map(LoggedValues::new)).collect(),
            seen: BTreeSet::new(),
        }
    }

    pub fn add_to(&mut self, snapshot: &mut Snapshot, scan: &Scan) -> Result<(), String> {
        let mut search =
            |snapshot: &mut Snapshot, examiner: &Examiner, find: &dyn Fn(&Area) -> Examined| {
                let mut rows = scan.rows(examiner, Examine::BySearch(find)).rows;
                self.seen.extend(rows.first().map(|row| row.secret.clone()));
                snapshot.exposures.push(examiner.exposure(&rows, true));
                rows.iter_mut().for_each(mark_found_by_search);
                snapshot.rows.extend(rows);
            };
        for examiner in &self.examiners {
            search(snapshot, examiner, &|area| examiner.search(area));
        }
        for values in &mut self.logs {
            values.catch_up(&scan.survey())?;
            match values.secret() {
                Some(all) => search(
                    snapshot,
                    &Examiner::new(&all.name, &all.value),
                    &values.searcher(),
                ),
                None => snapshot.exposures.push(Exposure {
                    secret: values.log.name.clone(),
                    exposed: Vec::new(),
                    has_entered: false,
                }),
            }
        }
        Ok(())
    }

    /// A value that the guest holds from the start would be blamed on the program under test.
    pub fn refuse_existing(&self, machine: &Machine, tracker: &Tracker) -> Result<(), String> {
        for examiner in &self.examiners {
            let mut exists = false;
            for_each_area(machine, tracker, |area, _| {
                exists |= !examiner.search(area).rows.is_empty()
            });
            if exists {
                return Err(format!(
                    "the watched value {} is in the guest before the first step, so its copies \
                     prove nothing",
                    examiner.name()
                ));
            }
        }
        Ok(())
    }

    /// A log without values was never searched for, so it must not look clean.
    pub fn refuse_empty_logs(&self) -> Result<(), String> {
        match self.logs.iter().find(|it| it.secret().is_none()) {
            Some(LoggedValues { log, .. }) => Err(format!(
                "the secret {} had no value at any snapshot: {} was empty, or not on the root disk",
                log.name, log.path
            )),
            None => Ok(()),
        }
    }

    pub fn finish(&self, releases: &ReleaseLog, reporter: &mut Reporter) {
        let mut names = Vec::from_iter(self.examiners.iter().map(|it| it.name().to_owned()));
        for secret in self.logs.iter().filter_map(LoggedValues::secret) {
            names.push(secret.name.clone());
            reporter.send(&Report::Logged(secret));
        }
        // If a value is never found, that may only mean that the user has given a wrong one.
        let is_seen = |name: &str| self.seen.contains(name) || releases.has_secret(name);
        for name in names.iter().filter(|name| !is_seen(name)) {
            let kind = format!("{name} was in no snapshot, as a wrong value would not be");
            reporter.losses.add(&kind, 1);
        }
    }
}
