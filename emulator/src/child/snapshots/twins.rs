//! Reports what the parent needs to compare this play with a twin, and makes the rows that only
//! that comparison has found.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Range;

use linger_introspection::{PhysAddr, RegisterBank, mappings_of};
use linger_journal::CpuIndex;
use linger_observers::{FreedMemory, SnapshotKind};
use linger_records::{
    Assessment, Form, Holder, Owner, Place, ReleaseKind, Row, Snapshot, TwinFinding,
};
use linger_scenario_format::script::Secret;
use linger_taint_engine::residue::{Area, Examined, Examiner};
use rustc_hash::FxBuildHasher;

use super::holders::PAGE;
use super::scan::{Examine, Scan};
use crate::child::reporter::Reporter;
use crate::job::Job;
use crate::protocol::Report;
use crate::twins::evidence::{
    Addition, Block, Evidence, Home, Moment, Occasion, Orders, Site, TwinCheck, is_doubtful,
    without_number,
};

/// The part of `detail` that marks a row which taint has missed.
const UNTAINTED: &str = "untainted, but differs between twins";
/// The parent keeps no more than this of what programs declare public.
const MAX_PUBLIC_BYTES: usize = 4 << 20;

pub struct TwinProbe {
    /// Its additions are only those of this play, and are sorted by moment.
    orders: Orders,
    secret: Vec<u8>,
    /// How many moments have been reported.
    moments: usize,
    /// What has been declared public since the last snapshot.
    public: Vec<Vec<u8>>,
    public_bytes: usize,
}

impl TwinProbe {
    pub fn new(job: &Job, followed: Option<&Secret>) -> Self {
        let mut orders = job.twins.orders.clone();
        (orders.additions).retain(|it| followed.is_some_and(|secret| secret.name == it.secret));
        orders.additions.sort_by_key(|it| it.moment);
        // Each secret has a play of its own, so a play that follows none adds nothing.
        orders.checks.retain(|_| followed.is_some());
        Self {
            orders,
            secret: followed.map(|it| it.value.clone()).unwrap_or_default(),
            moments: 0,
            public: Vec::new(),
            public_bytes: 0,
        }
    }

    pub fn note_public(&mut self, bytes: &[u8]) {
        if self.orders.checks.iter().any(|it| it.is_strict) && self.public_bytes < MAX_PUBLIC_BYTES
        {
            let kept = &bytes[..bytes.len().min(MAX_PUBLIC_BYTES - self.public_bytes)];
            self.public_bytes += kept.len().max(1);
            self.public.push(kept.to_vec());
        }
    }

    /// Must be called once `snapshot` has all its other rows. An error ends the play.
    pub fn at_snapshot(
        &mut self,
        snapshot: &mut Snapshot,
        scan: &Scan,
        followed: Option<&Examiner>,
        reporter: &mut Reporter,
    ) -> Result<(), String> {
        let Some(examiner) = followed.filter(|_| !self.orders.checks.is_empty()) else {
            return Ok(());
        };
        let send = &mut |evidence| reporter.send(&Report::Twins(evidence));
        self.public
            .drain(..)
            .map(Evidence::Public)
            .for_each(&mut *send);

        let checks = self.orders.checks.iter();
        let checks =
            Vec::from_iter(checks.filter(|it| !it.is_of_releases && it.is_at(&snapshot.name)));
        let is_whole = checks.iter().any(|it| it.is_strict);
        let rows = snapshot.rows.iter().filter(|row| {
            let is_needed = is_whole || self.orders.is_twin || is_doubtful(row, &self.secret);
            is_needed && row.secret == examiner.name() && checks.iter().any(|it| it.sees(row))
        });
        let rows = Vec::from_iter(rows);
        let processes = match is_whole {
            true => examined_processes(scan),
            false => rows.iter().filter_map(|row| row.holder.pid).collect(),
        };
        let mappings = |&pid: &u32| (pid, mappings_of(scan.kernel, &scan.machine.ram, pid));
        let has_layout = is_whole && !matches!(scan.kind, SnapshotKind::OfThread(_));
        let layout = Vec::from_iter(processes.iter().filter(|_| has_layout).map(mappings));
        send(Evidence::Moment(Moment {
            occasion: Occasion::Snapshot {
                name: without_number(&snapshot.name).to_owned(),
                only_process: scan.only_process,
            },
            guest_ns: snapshot.guest_ns,
            is_whole,
            layout: FxBuildHasher.hash_one(layout),
        }));
        let send = &mut |block| send(Evidence::Block(block));
        record_registers(scan, &processes, send);
        record_ram(scan, &processes, (&rows, is_whole), send)?;

        let additions = self.next_moment();
        if !additions.is_empty() {
            snapshot.rows.extend(rows_for(additions, scan, examiner));
        }
        Ok(())
    }

    /// Reports memory that a process has given back, and gives its additions.
    pub fn at_release(&mut self, freed: &FreedMemory, reporter: &mut Reporter) -> &[Addition] {
        let sees = |it: &&TwinCheck| {
            it.sees_release(freed.is_file_copy()) && (freed.holder.in_program || !it.is_of_program)
        };
        let checks = Vec::from_iter(self.orders.checks.iter().filter(sees));
        let (kind, pid) = (freed.kind, freed.holder.pid);
        let Some(pid) = pid.filter(|_| !checks.is_empty() && !kind.is_in_kernel()) else {
            return &[];
        };
        let is_block = matches!(kind, ReleaseKind::Free | ReleaseKind::Realloc);
        let block = freed
            .parts
            .first()
            .filter(|_| is_block)
            .map(|it| it.vaddr.0);
        reporter.send(&Report::Twins(Evidence::Moment(Moment {
            occasion: Occasion::Release { kind, pid, block },
            guest_ns: freed.guest_ns,
            is_whole: checks.iter().any(|it| it.is_strict),
            layout: 0,
        })));
        for part in &freed.parts {
            let address = part.vaddr.0;
            reporter.send(&Report::Twins(Evidence::Block(Block {
                home: Home::Memory { pid, address },
                site: Site::in_ram(part.physical.0),
                bytes: part.bytes.clone(),
                tags: part.tags.clone(),
            })));
        }
        self.next_moment()
    }

    /// Counts a moment that has been reported, and gives its additions.
    fn next_moment(&mut self) -> &[Addition] {
        let (moment, all) = (self.moments, &self.orders.additions);
        self.moments += 1;
        &all[all.partition_point(|it| it.moment < moment)
            ..all.partition_point(|it| it.moment <= moment)]
    }
}

/// The processes of the program that still have memory, and that this snapshot judges.
fn examined_processes(scan: &Scan) -> BTreeSet<u32> {
    let is_examined = |&pid: &u32| match scan.kind {
        SnapshotKind::OfProcess(only) | SnapshotKind::OfThread(only) => pid == only,
        SnapshotKind::Exit if scan.family.is_running(pid) => false,
        _ => scan.family.members().contains(&pid),
    };
    scan.survey()
        .process_ids()
        .into_iter()
        .filter(is_examined)
        .collect()
}

fn record_registers(scan: &Scan, processes: &BTreeSet<u32>, send: &mut dyn FnMut(Block)) {
    if processes.is_empty() {
        return;
    }
    let (cpus, survey) = (&scan.machine.cpus, scan.survey());
    let is_covered =
        |&cpu: &CpuIndex| !matches!(scan.kind, SnapshotKind::OfThread(_)) || cpu == cpus.running();
    for cpu in cpus.all().filter(is_covered) {
        let [general, vector] = [RegisterBank::General, RegisterBank::Vector].map(|bank| {
            let holder = survey.register_holder(cpu.0, bank);
            (holder.pid)
                .filter(|pid| holder.owner == Some(Owner::Process) && processes.contains(pid))
        });
        for (name, range) in cpus.layout().registers() {
            let holder = match cpus.layout().is_general(range.start) {
                true => general,
                false => vector,
            };
            let Some(pid) = holder else { continue };
            let (bytes, tags) = cpus.register(cpu, range);
            send(Block {
                site: Site {
                    register: Some((cpu.0, name.clone())),
                    address: 0,
                },
                home: Home::Register {
                    pid,
                    cpu: cpu.0,
                    name,
                },
                bytes: bytes.to_vec(),
                tags: tags.to_vec(),
            });
        }
    }
}

/// Records the pages that hold `rows`, and with `is_whole` also every other page of `processes`.
fn record_ram(
    scan: &Scan,
    processes: &BTreeSet<u32>,
    (rows, is_whole): (&[&Row], bool),
    send: &mut dyn FnMut(Block),
) -> Result<(), String> {
    let in_ram = rows.iter().filter(|row| row.place == Place::Ram);
    let pages_of = |row: &&Row| row.address / PAGE..(row.address + row.length).div_ceil(PAGE);
    let wanted = BTreeSet::from_iter(in_ram.flat_map(pages_of));
    let mut record = |home, Range { start, end }: Range<u64>| {
        let ram = &scan.machine.ram;
        let span = ram.span_at(PhysAddr(start), (end - start) as usize);
        if let Some(span) = span.filter(|_| is_whole || wanted.contains(&(start / PAGE))) {
            send(Block {
                home,
                site: Site::in_ram(start),
                bytes: ram.bytes(span).to_vec(),
                tags: ram.tags(span).to_vec(),
            });
        }
    };
    let (mut unmapped, survey) = (wanted.clone(), scan.survey());
    for &pid in processes {
        let (pages, saved) = match scan.kind {
            SnapshotKind::OfThread(_) => (Some(Vec::new()), survey.own_saved_registers()),
            _ => (survey.pages_of(pid), survey.saved_registers_of(pid)),
        };
        if is_whole && pages.is_none() {
            return Err(format!("--strict cannot list the memory of process {pid}"));
        }
        for page in pages.into_iter().flatten() {
            let address = page.address.0;
            match page.ram {
                Some(PhysAddr(start)) => {
                    unmapped.remove(&(start / PAGE));
                    record(Home::Memory { pid, address }, start..start + PAGE);
                }
                None if is_whole => {
                    return Err("--strict cannot compare memory that has been swapped out; give the guest no swap".into());
                }
                None => {}
            }
        }
        for (index, range) in saved.into_iter().enumerate() {
            record(Home::SavedRegisters { pid, index }, range);
        }
    }
    for start in unmapped.into_iter().map(|page| page * PAGE) {
        record(Home::Unmapped(start), start..start + PAGE);
    }
    Ok(())
}

/// Gives the rows of those additions that lie in the program.
fn rows_for(additions: &[Addition], scan: &Scan, examiner: &Examiner) -> Vec<Row> {
    let mut rows = Vec::new();
    // An area does not tell which register it is, so each register takes a pass of its own.
    for register in BTreeSet::from_iter(additions.iter().map(|it| &it.site.register)) {
        let place = register.as_ref().map_or(Place::Ram, |_| Place::Register);
        let find = |area: &Area| {
            let here = additions
                .iter()
                .filter(|it| it.site.register == *register && area.place == place);
            let mut rows = Vec::from_iter(here.filter_map(|it| bare_row(it, area)));
            rows.sort_by_key(|row| row.address);
            Examined {
                rows,
                ..Examined::default()
            }
        };
        let found = scan
            .rows(examiner, Examine::BySearch(&find))
            .rows
            .into_iter();
        let is_wanted = |row: &Row| Site::of(row).is_some_and(|it| it.register == *register);
        rows.extend(found.filter(|row| row.holder.in_program && is_wanted(row)));
    }
    rows.iter_mut().for_each(mark_found_by_twins);
    rows
}

/// Makes an addition's row, without a holder, if it lies in `area`.
pub fn bare_row(addition: &Addition, area: &Area) -> Option<Row> {
    let start = addition.site.address.checked_sub(area.address)? as usize;
    let bytes = area.bytes.get(start..)?.get(..addition.length as usize)?;
    let kept = bytes.len().min(Row::CONTENT_LIMIT);
    Some(Row {
        secret: addition.secret.clone(),
        place: area.place,
        address: addition.site.address,
        length: addition.length,
        content: bytes[..kept].to_vec(),
        tags: area.tags[start..start + kept].to_vec(),
        form: Form::Derived,
        encoding: None,
        positions: Vec::new(),
        tracked: true,
        holder: Holder::default(),
        flows: Vec::new(),
        assessment: Assessment::default(),
    })
}

pub fn mark_found_by_twins(row: &mut Row) {
    row.assessment.twins = Some(TwinFinding::Differs);
    if row.tags.iter().all(|&tag| tag == 0) {
        let details = row.holder.detail.iter().map(String::as_str);
        row.holder.detail = Some(Vec::from_iter(details.chain([UNTAINTED])).join("; "));
    }
}
