//! Finds the values that are not tainted, but only searched for: those that a scenario watches, those
//! that the guest writes to a log, and the keys of the player's TLS sessions.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use linger_observers::{FreedMemory, FreedPart};
use linger_player::SessionKey;
use linger_records::{Exposure, Place, Row, Snapshot};
use linger_scenario_format::script::{Script, Text};
use linger_taint_engine::residue::{Area, Examined, Examiner};

use super::guest_logs::LogReader;
use super::releases::ReleaseLog;
use super::scan::{Examine, Scan, for_each_area, mark_found_by_search};
use crate::child::machine::{Disk, Machine};
use crate::child::reporter::Reporter;
use crate::child::tracker::Tracker;
use crate::keys::log::{Log, LoggedValue};
use crate::protocol::Report;

#[derive(Default)]
pub struct Watched {
    /// There is one for each watched value.
    pub examiners: Vec<Examiner>,
    logs: Vec<LogReader>,
    /// The keys of the player's TLS sessions, by the secret that they belong to.
    sessions: Vec<Log>,
    /// The names of the values that some snapshot has found.
    seen: BTreeSet<String>,
    /// The scenario's files on the disk, without their secrets, until the start has been checked.
    unchecked_files: Option<Vec<Vec<u8>>>,
    /// The root disk's image, until it has been searched for pieces of the values.
    unsearched_image: Option<PathBuf>,
}

impl Watched {
    pub fn of(script: &Script, root_image: &Path) -> Self {
        let watched = script.watched.iter();
        Self {
            examiners: watched
                .map(|it| Examiner::watching(&it.name, &it.value).with_public_parts(&it.decoded))
                .collect(),
            logs: script.guest_logs.iter().map(LogReader::new).collect(),
            sessions: Vec::from_iter(script.names_of_tls_keys().into_iter().map(Log::new)),
            seen: BTreeSet::new(),
            unchecked_files: Some(
                script
                    .on_disk
                    .iter()
                    .map(|(_, it)| without_secrets(it))
                    .collect(),
            ),
            unsearched_image: Some(root_image.to_owned()),
        }
    }

    pub fn add_session_key(&mut self, secret: &str, key: SessionKey) {
        // A shell can add a step that the script did not have.
        let known = self.sessions.iter().position(|it| it.name == secret);
        let index = known.unwrap_or(self.sessions.len());
        (self.sessions).extend(known.is_none().then(|| Log::new(secret)));
        self.sessions[index].values.push(LoggedValue {
            label: key.label,
            bytes: key.value,
            used_as: Some(key.used_as.to_owned()),
        });
    }

    pub fn add_to(&mut self, snapshot: &mut Snapshot, scan: &Scan) -> Result<(), String> {
        let found = self.find_values(scan)?;
        let mut add = |snapshot: &mut Snapshot, examiner: &Examiner, mut rows: Vec<Row>| {
            self.seen.extend(rows.first().map(|row| row.secret.clone()));
            snapshot.exposures.push(examiner.exposure(&rows, true));
            rows.iter_mut().for_each(mark_found_by_search);
            snapshot.rows.extend(rows);
        };
        for (examiner, rows) in self.examiners.iter().zip(found) {
            add(snapshot, examiner, rows);
        }
        (self.logs.iter_mut()).try_for_each(|it| it.catch_up(&scan.survey()))?;
        for values in self.logs.iter().map(|it| &it.log).chain(&self.sessions) {
            match values.secret() {
                Some(_) => {
                    let examiner = values.examiner();
                    let mut found =
                        scan.rows(&examiner, Examine::BySearch(&|it| examiner.search(it)));
                    values.describe(&mut found.rows);
                    add(snapshot, &examiner, found.rows);
                }
                None => snapshot.exposures.push(Exposure {
                    secret: values.name.clone(),
                    exposed: Vec::new(),
                    has_entered: false,
                }),
            }
        }
        Ok(())
    }

    /// Gives the rows of each watched value.
    fn find_values(&mut self, scan: &Scan) -> Result<Vec<Vec<Row>>, String> {
        let find = |it: &Examiner| {
            scan.rows(it, Examine::BySearch(&|area| it.search(area)))
                .rows
        };
        let found = Vec::from_iter(self.examiners.iter().map(find));
        Ok(match self.explain_pieces(&found)? {
            true => self.examiners.iter().map(find).collect(),
            false => found,
        })
    }

    /// Must be called before freed memory is searched, so that the same pieces count as at a
    /// snapshot.
    pub fn prepare_for(&mut self, freed: &FreedMemory) {
        if self.examiners.is_empty() || self.unsearched_image.is_none() {
            return;
        }
        let (bytes, tags) = FreedPart::joined(&freed.parts);
        let area = Area::of_ram(0, &bytes, &tags);
        let found = Vec::from_iter(self.examiners.iter().map(|it| it.search(&area).rows));
        // If the image cannot be read, the piece counts.
        _ = self.explain_pieces(&found);
    }

    /// A piece may just have been read from the root image, as the header of a key's format is in
    /// libraries. That image is large, so it is searched only once there is a piece to explain.
    /// Tells whether this call has searched it. `found` has the rows of each value.
    fn explain_pieces(&mut self, found: &[Vec<Row>]) -> Result<bool, String> {
        let has_piece = (self.examiners.iter().zip(found))
            .any(|(it, rows)| rows.iter().any(|row| is_piece(row, it)));
        let Some(image) = self.unsearched_image.take_if(|_| has_piece) else {
            return Ok(false);
        };
        Disk::scan_image(&image, |bytes| {
            (self.examiners.iter_mut()).for_each(|it| it.note_existing_pieces(bytes, None));
        })
        .map_err(|error| format!("cannot read {}: {error}", image.display()))?;
        Ok(true)
    }

    /// A value that the guest holds from the start would be blamed on the program under test. A
    /// secret may spell it, though, so this runs before the scenario's files are on the disk.
    pub fn refuse_existing(&mut self, machine: &Machine, tracker: &Tracker) -> Result<(), String> {
        let Some(files) = self.unchecked_files.take() else {
            return Ok(());
        };
        for examiner in &mut self.examiners {
            let mut exists = false;
            let mut check = |area: &Area| {
                let Examined { rows, .. } = examiner.search(area);
                exists |= rows.iter().any(|row| !is_piece(row, examiner));
                if !rows.is_empty() {
                    examiner.note_existing_pieces(area.bytes, None);
                }
            };
            for_each_area(machine, tracker, |area, _| check(area));
            for bytes in &files {
                check(&Area {
                    place: Place::Disk,
                    address: 0,
                    bytes,
                    tags: &vec![0; bytes.len()],
                    offsets: None,
                    public: &[],
                    pages: None,
                });
            }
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
        match self.logs.iter().find(|it| it.log.values.is_empty()) {
            Some(LogReader { log, path }) => Err(format!(
                "the secret {} had no value at any snapshot: {path} was empty, or not on the root disk",
                log.name
            )),
            None => Ok(()),
        }
    }

    pub fn finish(&self, releases: &ReleaseLog, reporter: &mut Reporter) {
        let mut names = Vec::from_iter(self.examiners.iter().map(|it| it.name().to_owned()));
        let logs = self.logs.iter().map(|it| &it.log);
        // The player's own keys cannot be wrong values, so it is no loss if they are never found.
        names.extend(logs.clone().filter_map(Log::secret).map(|it| it.name));
        for log in logs.chain(&self.sessions) {
            if let Some(secret) = log.secret() {
                reporter.send(&Report::Logged(secret, log.clone()));
            }
        }
        for examiner in self
            .examiners
            .iter()
            .filter(|it| it.bytes_in_existing_pieces() > 0)
        {
            let kind = format!(
                "{} has pieces that the guest held beforehand",
                examiner.name()
            );
            reporter.losses.add(&kind, 1);
        }
        // If a value is never found, that may only mean that the user has given a wrong one.
        let is_seen = |name: &str| self.seen.contains(name) || releases.has_secret(name);
        for name in names.iter().filter(|name| !is_seen(name)) {
            let kind = format!("{name} was in no snapshot, as a wrong value would not be");
            reporter.losses.add(&kind, 1);
        }
    }
}

fn is_piece(row: &Row, examiner: &Examiner) -> bool {
    row.positions.len() < examiner.secret_length()
}

fn without_secrets(text: &Text) -> Vec<u8> {
    let mut bytes = text.bytes.clone();
    text.marks.iter().for_each(|mark| bytes[mark.at] = 0);
    bytes
}
