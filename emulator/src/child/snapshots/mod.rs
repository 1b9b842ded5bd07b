//! Takes snapshots: turns the secrets that are in the stopped machine into rows.

mod compressed;
mod followed;
mod guest_logs;
mod holders;
mod releases;
mod scan;
mod scope;
mod seams;
mod traced;
mod twins;
mod watched;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use linger_introspection::{HeapHistories, Inspector, Kernel, MachineDescription, SavedMachine};
use linger_journal::{Position, Space, WrittenPages};
use linger_material::FoundKey;
use linger_observers::{Family, FreedMemory, SnapshotKind};
use linger_player::SessionKey;
use linger_records::{Row, Snapshot};
use linger_scenario_format::limits;
use linger_scenario_format::script::Secret;
use linger_taint_engine::residue::Examiner;

use super::machine::Machine;
use super::reporter::Reporter;
use super::tracker::Tracker;
use crate::job::{Job, Tracking};
use crate::keys::orders::Orders;
use crate::protocol::Report;
use followed::Followed;
use holders::PAGE;
use releases::ReleaseLog;
use scan::{Quota, Scan};
use scope::Holdings;
use traced::Traced;
use twins::TwinProbe;
use watched::Watched;

/// The secret that a play follows by taint.
#[derive(Clone, Copy)]
pub struct FollowedSecret<'a> {
    pub secret: &'a Secret,
    /// Whether a program declares it through `linger.h`, so that it does not come from outside.
    pub is_born_in_guest: bool,
    /// This is set in the tracing play, where `secret` only stands in for the keys.
    pub traced: Option<&'a Orders>,
}

impl FollowedSecret<'_> {
    /// Gives examiners for what must be looked for in freed memory that has no taint.
    pub fn sought(self) -> Vec<Examiner> {
        let (material, logs) = match self.traced.map(Traced::new) {
            Some(traced) => (traced.keys, traced.logs),
            None if self.secret.decoded.values.is_empty() => return Vec::new(),
            None => (Followed::examiner_of(self.secret), Vec::new()),
        };
        let material = Some(material).filter(Examiner::searches_clean_memory);
        material.into_iter().chain(logs).collect()
    }
}

/// The parts of a play that a snapshot works on.
pub struct Subject<'a> {
    pub machine: &'a mut Machine,
    pub tracker: &'a mut Tracker,
    pub family: &'a Family,
    pub heaps: &'a HeapHistories,
    pub position: Position,
}

pub struct Snapshots {
    kernel: Arc<Kernel>,
    followed: Option<Followed>,
    traced: Option<Traced>,
    watched: Watched,
    /// A search needs no taint, so one play is enough for it.
    searches: bool,
    pub releases: ReleaseLog,
    twins: TwinProbe,
    quota: Quota,
    written_pages: WrittenPages,
    /// How many of the snapshots that the guest itself has brought about are kept.
    by_programs: usize,
    /// How many snapshots of a process have had only rows that no check counts.
    harmless: usize,
    counts_unrecoverable_rows: bool,
    is_twin: bool,
    /// The numbers of the pages of shared memory that the first process has left to descendants.
    left_pages: BTreeSet<u64>,
    save_machines_in: Option<PathBuf>,
    vmlinux: PathBuf,
    root_image: PathBuf,
}

impl Snapshots {
    pub fn new(
        job: &Job,
        kernel: &Arc<Kernel>,
        followed: Option<FollowedSecret>,
        is_first_play: bool,
    ) -> Self {
        let root_image = &job.hardware.root_disk;
        let traced = followed.and_then(|it| it.traced).map(Traced::new);
        let followed = followed.filter(|_| traced.is_none());
        let searches = is_first_play && job.tracking != Tracking::Off;
        Self {
            kernel: Arc::clone(kernel),
            followed: followed.map(|it| Followed::new(it.secret, it.is_born_in_guest, job)),
            traced,
            searches,
            watched: match searches {
                true => Watched::of(&job.script, root_image),
                false => Watched::default(),
            },
            releases: ReleaseLog::default(),
            twins: TwinProbe::new(job, followed.map(|it| it.secret)),
            quota: Quota::default(),
            written_pages: WrittenPages::default(),
            by_programs: 0,
            harmless: 0,
            counts_unrecoverable_rows: job.twins.orders.counts_unrecoverable_rows,
            is_twin: job.twins.orders.is_twin,
            left_pages: BTreeSet::new(),
            save_machines_in: job.save_machines_in.clone().filter(|_| is_first_play),
            vmlinux: job.hardware.vmlinux.clone(),
            root_image: root_image.clone(),
        }
    }

    /// Takes a snapshot and reports it. An error ends the play.
    pub fn take(
        &mut self,
        name: &str,
        kind: SnapshotKind,
        subject: Subject,
        reporter: &mut Reporter,
    ) -> Result<(), String> {
        let (machine, position) = (&*subject.machine, subject.position);
        let cpu = machine.cpus.state(machine.cpus.running(), position.pc);
        let kefence = Inspector::new(&self.kernel, &machine.ram, cpu).kefence_counts();
        let mut snapshot = Snapshot {
            name: name.to_owned(),
            guest_ns: position.ns,
            instructions: position.instructions,
            guarded_allocations: kefence.guarded,
            rows: Vec::new(),
            exposures: Vec::new(),
        };
        let is_partial = matches!(kind, SnapshotKind::OfProcess(_) | SnapshotKind::OfThread(_));
        if let Some(folder) = self.save_machines_in.as_ref().filter(|_| !is_partial) {
            (self.save_machine(&folder.join(name), machine, position))
                .map_err(|error| format!("cannot save the machine: {error}"))?;
        }
        self.examine(&mut snapshot, kind, subject, reporter)?;
        // A partial snapshot is reported even without rows, because all plays of a run must take the
        // same ones. The parent drops it if no play has found anything.
        if kind == SnapshotKind::ByProgram {
            self.count_one_by_program(name, "take fewer snapshots at functions or by `linger.h`")?;
        } else if is_partial && !snapshot.rows.is_empty() {
            self.count_one_of_process(&mut snapshot, reporter)?;
        }
        self.quota.spend(&snapshot.rows);
        reporter.send(&Report::Snapshot(snapshot));
        if self.quota.is_exceeded() {
            let (rows, mib) = (limits::ROWS, limits::ROW_BYTES >> 20);
            return Err(format!(
                "at the snapshot {name} the residue is past the limit of {rows} pieces or {mib} MiB"
            ));
        }
        Ok(())
    }

    /// Snapshots that cannot fail a check have a limit of their own, past which they lose their rows.
    fn count_one_of_process(
        &mut self,
        snapshot: &mut Snapshot,
        reporter: &mut Reporter,
    ) -> Result<(), String> {
        if self.counts_unrecoverable_rows || snapshot.rows.iter().any(Row::is_recoverable) {
            let advice = "that many processes or threads ended with taint that a check may count, \
                          so wipe it before they end or start fewer of them";
            return self.count_one_by_program(&snapshot.name, advice);
        }
        self.harmless += 1;
        // A twin's rows may be needed to judge those that the run has at the same moment.
        if self.harmless > limits::PROGRAM_SNAPSHOTS && !self.is_twin {
            snapshot.rows.clear();
            (reporter.losses).add("process whose unrecoverable taint was not recorded", 1);
        }
        Ok(())
    }

    fn count_one_by_program(&mut self, name: &str, advice: &str) -> Result<(), String> {
        self.by_programs += 1;
        match self.by_programs > limits::PROGRAM_SNAPSHOTS {
            true => Err(format!(
                "the snapshot {name} is past the limit of {} that programs may bring about; {advice}",
                limits::PROGRAM_SNAPSHOTS
            )),
            false => Ok(()),
        }
    }

    fn examine(
        &mut self,
        snapshot: &mut Snapshot,
        kind: SnapshotKind,
        subject: Subject,
        reporter: &mut Reporter,
    ) -> Result<(), String> {
        let Subject {
            machine,
            tracker,
            family,
            heaps,
            position,
        } = subject;
        (tracker.recorder).revoke_permits(&mut machine.ram, position.ns);
        if self.examiner().is_some() && tracker.is_on {
            for cpu in machine.cpus.all() {
                (tracker.recorder.journal).begin_register_flows(&machine.stopped(cpu, position));
            }
        }
        let mut scan = Scan {
            kernel: &self.kernel,
            machine,
            tracker,
            family,
            heaps,
            kind,
            only_process: match kind {
                SnapshotKind::OfProcess(pid) | SnapshotKind::OfThread(pid) => Some(pid),
                _ => None,
            },
            holdings: None,
            left_pages: &self.left_pages,
            pc: position.pc,
            quota: &self.quota,
        };
        scan.holdings = match kind {
            SnapshotKind::OfProcess(pid) => (self.written_pages.of(pid, &tracker.recorder.journal))
                .and_then(|mut written| {
                    written.extend(self.left_pages.iter().map(|it| Space::Ram.at(it * PAGE)));
                    Holdings::of_process(&scan.survey(), &machine.cpus, pid, written)
                }),
            SnapshotKind::OfThread(_) => {
                Some(Holdings::of_running_thread(&scan.survey(), &machine.cpus))
            }
            _ => None,
        };
        scan.refuse_unreachable_pages()?;
        if let Some(followed) = &mut self.followed {
            followed.add_to(snapshot, &scan, &mut reporter.losses)?;
        }
        if let Some(traced) = &mut self.traced {
            traced.add_to(snapshot, &scan);
        }
        self.watched.add_to(snapshot, &scan)?;
        let followed = self.followed.as_ref().map(|it| &it.examiner);
        compressed::describe(&mut snapshot.rows, &scan, followed);
        (self.twins).at_snapshot(snapshot, &scan, followed, reporter)?;
        if kind == SnapshotKind::Exit {
            self.left_pages = scan.pages_left(&snapshot.rows);
        } else if scan.only_process.is_none() && !family.is_alive() {
            self.left_pages.clear();
        }
        tracker.recorder.journal.cite_rows(&snapshot.rows);
        Ok(())
    }

    /// Examines memory that has been given back.
    pub fn note_release(&mut self, freed: FreedMemory, subject: Subject, reporter: &mut Reporter) {
        let parts = (&*self.kernel, subject.machine, subject.tracker);
        self.watched.prepare_for(&freed);
        let (followed, watched) = match &self.traced {
            Some(traced) => (Some(&traced.keys), &traced.logs),
            None => (
                self.followed.as_ref().map(|it| &it.examiner),
                &self.watched.examiners,
            ),
        };
        let additions = self.twins.at_release(&freed, reporter);
        (self.releases).note(
            freed,
            parts,
            (followed, additions),
            watched,
            &mut reporter.losses,
        )
    }

    /// Gives the examiner of what the play follows by taint.
    pub fn examiner(&self) -> Option<&Examiner> {
        let followed = self.followed.as_ref().map(|it| &it.examiner);
        followed.or(self.traced.as_ref().map(|it| &it.keys))
    }

    /// Gives the examiner of the play's secret, unless this is the tracing play.
    pub fn examiner_of_secret(&mut self) -> Option<&mut Examiner> {
        self.followed.as_mut().map(|it| &mut it.examiner)
    }

    /// Takes the keys that their shapes have given away since the last call.
    pub fn take_shaped_keys(&mut self) -> Vec<FoundKey> {
        let mut keys = std::mem::take(&mut self.releases.shaped_keys);
        keys.extend(
            self.followed
                .iter_mut()
                .flat_map(|it| it.shaped_keys.drain(..)),
        );
        keys
    }

    fn save_machine(
        &self,
        folder: &Path,
        machine: &Machine,
        position: Position,
    ) -> std::io::Result<()> {
        let description = MachineDescription {
            cpu: machine.cpus.state(machine.cpus.running(), position.pc),
            vmlinux: self.vmlinux.clone(),
            root_image: self.root_image.clone(),
            root_writes: machine.root_disk().copy_written(),
        };
        let banks = (machine.ram.banks()).map(|(address, bank)| (address, machine.ram.bytes(bank)));
        SavedMachine::save(folder, &description, banks)
    }

    /// Must be called just before the secret enters. A copy of it that the guest holds by then, such
    /// as a common word, is clean, and is no sign that tracking has missed something.
    pub fn note_existing_copies(&mut self, machine: &Machine) {
        if let Some(followed) = &mut self.followed {
            machine.for_each_contents(&mut |it| {
                followed.examiner.note_existing_in(it.bytes, it.pages)
            });
        }
    }

    /// The same holds for bytes that a program has declared public.
    pub fn note_public(&mut self, bytes: &[u8]) {
        self.twins.note_public(bytes);
        let followed = self.followed.iter_mut().map(|it| &mut it.examiner);
        let followed = followed.chain(self.traced.iter_mut().map(|it| &mut it.keys));
        (followed.chain(&mut self.watched.examiners)).for_each(|it| it.note_existing(bytes));
    }

    pub fn search_for_key(&mut self, secret: &str, key: SessionKey) {
        if self.searches {
            self.watched.add_session_key(secret, key);
        }
    }

    /// Must be called before the scenario puts anything into the guest. Later calls do nothing.
    pub fn check_start(&mut self, machine: &Machine, tracker: &Tracker) -> Result<(), String> {
        self.watched.refuse_existing(machine, tracker)
    }

    /// Must be called after the last step.
    pub fn check_end(&self) -> Result<(), String> {
        self.watched.refuse_empty_logs()
    }

    /// Reports what is only known once there will be no more snapshots.
    pub fn finish(&self, reporter: &mut Reporter) {
        if let Some(followed) = &self.followed {
            followed.add_losses(&mut reporter.losses);
        }
        self.watched.finish(&self.releases, reporter);
    }
}
