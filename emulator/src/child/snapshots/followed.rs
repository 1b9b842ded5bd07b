//! Finds the secret that a play follows by taint, and checks the taint against a search.

use std::path::PathBuf;

use linger_material::FoundKey;
use linger_records::{Row, Snapshot};
use linger_scenario_format::script::{Action, Keystroke, Secret};
use linger_taint_engine::residue::Examiner;

use super::scan::{Examine, Scan, mark_found_by_search};
use crate::child::machine::Disk;
use crate::child::reporter::Losses;
use crate::job::Job;

pub struct Followed {
    pub examiner: Examiner,
    /// The keys that a snapshot has found by their shapes, until they are taken.
    pub shaped_keys: Vec<FoundKey>,
    is_born_in_guest: bool,
    /// The root disk's image, until it has been searched for clean copies of the secret.
    unsearched_image: Option<PathBuf>,
}

impl Followed {
    pub fn new(secret: &Secret, is_born_in_guest: bool, job: &Job) -> Self {
        let types_it = |key: &Keystroke| {
            (key.mark.as_ref()).is_some_and(|it| job.script.secrets[it.secret].name == secret.name)
        };
        let mut actions = job.script.steps.iter().map(|step| &step.action);
        let mut examiner = match job.finds_material {
            true => Self::examiner_of(secret),
            false => Examiner::new(&secret.name, &secret.value),
        };
        examiner.set_typed(
            actions.any(|it| matches!(it, Action::Type(keys) if keys.iter().any(types_it))),
        );
        Self {
            examiner,
            shaped_keys: Vec::new(),
            is_born_in_guest,
            unsearched_image: Some(job.hardware.root_disk.clone()),
        }
    }

    pub fn examiner_of(secret: &Secret) -> Examiner {
        Examiner::new(&secret.name, &secret.value)
            .with_public_parts(&secret.decoded)
            .with_material(&secret.value, &secret.decoded)
    }

    pub fn add_to(
        &mut self,
        snapshot: &mut Snapshot,
        scan: &Scan,
        losses: &mut Losses,
    ) -> Result<(), String> {
        let rows = match scan.tracker.is_on {
            true => self.rows(scan, losses)?,
            false => Vec::new(),
        };
        (snapshot.exposures).push(self.examiner.exposure(&rows, scan.tracker.has_entered));
        snapshot.rows.extend(rows);
        Ok(())
    }

    fn rows(&mut self, scan: &Scan, losses: &mut Losses) -> Result<Vec<Row>, String> {
        let mut found = scan.rows(&self.examiner, Examine::ByTaint);
        self.shaped_keys.append(&mut found.shaped_keys);
        if self.is_born_in_guest {
            // The program may have copied the secret before it declared it.
            let untracked = found.rows.iter_mut().filter(|row| !row.tracked);
            untracked.for_each(mark_found_by_search);
            return Ok(found.rows);
        }
        // A clean copy may just have been read from the root image. That image is large, so it is
        // searched only once there is such a copy to explain.
        let has_clean_copy =
            found.partly_tainted_copies > 0 || found.rows.iter().any(|it| !it.tracked);
        if let Some(image) = self.unsearched_image.take_if(|_| has_clean_copy) {
            Disk::scan_image(&image, |bytes| self.examiner.note_existing(bytes))
                .map_err(|error| format!("cannot read {}: {error}", image.display()))?;
            found = scan.rows(&self.examiner, Examine::ByTaint);
        }
        // Decoders often lose taint, as the policy says that they may, so material can lack it.
        let material = found.rows.iter_mut().filter(|row| !row.form.is_readable());
        material
            .filter(|row| !row.tracked)
            .for_each(mark_found_by_search);
        losses.add(
            "copy that lost part of its taint",
            found.partly_tainted_copies,
        );
        Ok(found.rows)
    }

    pub fn add_losses(&self, losses: &mut Losses) {
        let name = self.examiner.name();
        if self.examiner.has_existing_material() {
            losses.add(
                &format!("{name} has material that the guest held beforehand"),
                1,
            );
        }
        for spelling in self.examiner.uncheckable() {
            losses.add(
                &format!("{name} cannot be checked by search as {spelling}"),
                1,
            );
        }
    }
}
