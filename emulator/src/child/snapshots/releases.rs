//! Examines memory that has been given back, and keeps a release if the secret was in it.

use std::cmp::Reverse;
use std::ops::Range;

use linger_introspection::{ContextId, Kernel, PhysAddr, Survey};
use linger_journal::{Journal, Names};
use linger_material::FoundKey;
use linger_observers::{FreedMemory, FreedPart};
use linger_records::{Holder, Owner, Place, Region, Release, ReleaseKind, Row, State};
use linger_taint_engine::residue::{Area, Examiner};
use rustc_hash::FxHashSet;

use super::scan::mark_found_by_search;
use super::twins::{bare_row, mark_found_by_twins};
use crate::child::machine::Machine;
use crate::child::reporter::Losses;
use crate::child::tracker::Tracker;
use crate::twins::evidence::Addition;

/// A play keeps at most this many rows of releases from user space, and as many from the kernel.
const MAX_ROWS: usize = 1 << 16;
const MAX_CONTENT_BYTES: usize = 32 << 20;

/// A release whose call stack has no names yet. They are looked up at the end of the play.
struct UnnamedRelease {
    guest_ns: u64,
    kind: ReleaseKind,
    is_file_copy: bool,
    freed_by: ContextId,
    rows: Vec<Row>,
}

/// How much of the limits has been used.
#[derive(Default)]
struct Spent {
    rows: usize,
    content_bytes: usize,
}

impl Spent {
    fn is_past_limit(&self) -> bool {
        self.rows > MAX_ROWS || self.content_bytes > MAX_CONTENT_BYTES
    }

    /// Drops the rows that do not fit.
    fn admit(&mut self, rows: &mut Vec<Row>) {
        rows.retain(|row| {
            self.rows += 1;
            self.content_bytes += row.content.len();
            !self.is_past_limit()
        });
    }
}

#[derive(Default)]
pub struct ReleaseLog {
    releases: Vec<UnnamedRelease>,
    /// The kernel has limits of its own, so that it cannot crowd out a program's releases.
    spent_in_kernel: Spent,
    spent_in_user_space: Spent,
    /// These have their own limits too, because every check of a program counts them.
    spent_on_file_copies: Spent,
    /// The addresses of released copies that have no flow to tell them from a later copy.
    untainted_copies: FxHashSet<u64>,
    /// The keys that were found in freed memory by their shapes, until they are taken.
    pub shaped_keys: Vec<FoundKey>,
}

impl ReleaseLog {
    pub fn note(
        &mut self,
        freed: FreedMemory,
        (kernel, machine, tracker): (&Kernel, &mut Machine, &mut Tracker),
        (followed, additions): (Option<&Examiner>, &[Addition]),
        watched: &[Examiner],
        losses: &mut Losses,
    ) {
        // A store that went unlogged could not be told from those before the release.
        let ns = machine.now_ns();
        tracker.recorder.revoke_permits(&mut machine.ram, ns);

        let (kind, is_file_copy) = (freed.kind, freed.is_file_copy());
        let past_limit = || match is_file_copy {
            true => Release::FILE_COPY_LOSS.to_owned(),
            false => kind.loss("came past the limit"),
        };
        let spent = match kind.is_in_kernel() {
            true => &mut self.spent_in_kernel,
            false if is_file_copy => &mut self.spent_on_file_copies,
            false => &mut self.spent_in_user_space,
        };
        if spent.is_past_limit() {
            return losses.add(&past_limit(), 1);
        }
        let cpu = machine.cpus.state(machine.cpus.running(), 0);
        let reading = Reading {
            freed: &freed,
            survey: Survey::new(kernel, &machine.ram, &cpu, None),
            journal: &tracker.recorder.journal,
            public: &tracker.public,
        };
        let keys = &mut self.shaped_keys;
        let by_taint = followed.map(|it| [reading.by_taint(it, keys), reading.by_twins(additions)]);
        // A release is of one secret, and the tracing play follows many.
        let mut by_taint = by_taint.unwrap_or_default().concat();
        by_taint.sort_by(|a, b| a.secret.cmp(&b.secret));
        let by_taint = by_taint
            .chunk_by(|a, b| a.secret == b.secret)
            .map(<[Row]>::to_vec);
        let by_search = watched.iter().map(|examiner| reading.by_search(examiner));
        for mut rows in Vec::from_iter(by_taint.chain(by_search)) {
            // A freed block comes by again when its page is freed.
            if kind == ReleaseKind::Pages {
                rows.retain(|it| {
                    !it.flows.is_empty() || !self.untainted_copies.remove(&it.address)
                });
            }
            spent.admit(&mut rows);
            if kind != ReleaseKind::Pages {
                let untainted = rows.iter().filter(|row| row.flows.is_empty());
                (self.untainted_copies).extend(untainted.map(|row| row.address));
            }
            if !rows.is_empty() {
                tracker.recorder.journal.cite_rows(&rows);
                self.releases.push(UnnamedRelease {
                    guest_ns: freed.guest_ns,
                    kind,
                    is_file_copy,
                    freed_by: freed.freed_by,
                    rows,
                });
            }
        }
        if spent.is_past_limit() {
            losses.add(&past_limit(), 1);
        }
    }

    pub fn has_secret(&self, name: &str) -> bool {
        (self.releases.iter()).any(|release| release.rows[0].secret == name)
    }

    pub fn is_empty(&self) -> bool {
        self.releases.is_empty()
    }

    /// Gives the releases in the order in which their calls began.
    pub fn finish(&self, journal: &Journal, names: &mut Names) -> Vec<Release> {
        let mut releases = Vec::from_iter(self.releases.iter().map(|release| Release {
            guest_ns: release.guest_ns,
            kind: release.kind,
            is_file_copy: release.is_file_copy,
            freed_by: names.code(release.freed_by),
            rows: release.rows.clone(),
            cleared_ns: cleared_ns(&release.rows, journal),
        }));
        releases.sort_by_key(|release| release.guest_ns);
        releases
    }
}

/// Nothing tells when a copy without a flow was overwritten, so it counts as still there.
fn cleared_ns(rows: &[Row], journal: &Journal) -> Option<u64> {
    rows.iter().try_fold(0, |latest: u64, row| {
        row.flows.first()?;
        (row.flows.iter()).try_fold(latest, |latest, &flow| {
            Some(latest.max(journal.overwritten_ns(flow)?))
        })
    })
}

/// Turns freed memory into rows.
struct Reading<'a> {
    freed: &'a FreedMemory,
    survey: Survey<'a>,
    journal: &'a Journal,
    public: &'a [Range<u64>],
}

impl Reading<'_> {
    fn by_taint(&self, examiner: &Examiner, shaped_keys: &mut Vec<FoundKey>) -> Vec<Row> {
        let in_part = |part: &FreedPart| {
            let offset_at = |address: u64| part.offsets[(address - part.physical.0) as usize];
            let area = Area {
                place: Place::Ram,
                address: part.physical.0,
                bytes: &part.bytes,
                tags: &part.tags,
                offsets: (!part.offsets.is_empty()).then_some(&offset_at),
                public: self.public,
                pages: None,
            };
            let rows = examiner.examine(&area).flat_map(|examined| {
                shaped_keys.extend(examined.shaped_keys);
                examined.rows
            });
            // It takes a snapshot to tell whether a clean copy is a failure of tracking. What has a
            // description was found by its content, and needs no taint.
            let counts = |row: &Row| row.tracked || row.assessment.description.is_some();
            let rows = rows.filter(|row| row.is_recoverable() && counts(row));
            let mut rows = Vec::from_iter(rows.map(|row| self.held(row, part)));
            (rows.iter_mut().filter(|row| !row.tracked)).for_each(mark_found_by_search);
            examiner.fold_crowds(rows, &area)
        };
        self.freed.parts.iter().flat_map(in_part).collect()
    }

    fn by_twins(&self, additions: &[Addition]) -> Vec<Row> {
        let mut rows = Vec::new();
        for part in &self.freed.parts {
            let area = Area::of_ram(part.physical.0, &part.bytes, &part.tags);
            let bare = additions.iter().filter_map(|it| bare_row(it, &area));
            rows.extend(bare.map(|row| self.held(row, part)));
        }
        rows.iter_mut().for_each(mark_found_by_twins);
        rows
    }

    /// A value may lie across pages, so all parts are searched as one.
    fn by_search(&self, examiner: &Examiner) -> Vec<Row> {
        let (bytes, tags) = FreedPart::joined(&self.freed.parts);
        let area = Area::of_ram(0, &bytes, &tags);
        let found = examiner.search(&area).rows;
        let (mut rows, mut start) = (Vec::new(), 0);
        for part in &self.freed.parts {
            let end = start + part.bytes.len() as u64;
            let first = found.partition_point(|row| row.address + row.length <= start);
            for whole in found[first..].iter().take_while(|row| row.address < end) {
                let mut row = examiner.slice(whole, start..end, &area);
                row.address = part.physical.0 + (row.address - start);
                let mut row = self.held(row, part);
                mark_found_by_search(&mut row);
                rows.push(row);
            }
            start = end;
        }
        rows
    }

    /// Gives a row its flows and its holder.
    fn held(&self, mut row: Row, part: &FreedPart) -> Row {
        let start = (row.address - part.physical.0) as usize;
        let (end, writers) = (start + row.length as usize, &part.writers);
        let from = &writers[writers.partition_point(|(run, _)| run.end <= start)..];
        let within = from.iter().take_while(|(run, _)| run.start < end);
        row.flows = within.map(|&(_, flow)| flow).collect();
        (row.flows).sort_by_key(|&id| Reverse((self.journal.last_written_ns(id), id)));
        row.flows.dedup();

        let write = row
            .flows
            .first()
            .and_then(|&id| self.journal.last_write(id));
        let at_write = write.map_or_else(Holder::default, |write| {
            (self.survey).holder_then(PhysAddr(row.address), &write, &self.journal.tenancies)
        });
        row.holder = holder((self.freed, part), at_write, (part.vaddr + start as u64).0);
        row
    }
}

/// Completes what the freeing call shows of the holder with what was known at the last write.
fn holder((freed, part): (&FreedMemory, &FreedPart), at_write: Holder, vaddr: u64) -> Holder {
    let shown = freed.holder.clone();
    let state = Some(match freed.kind {
        ReleaseKind::KernelStack => State::DeadStack,
        _ => State::Freed,
    });
    // The page allocator is not told whose page it is given, and a copy without taint has no write.
    let Some(owner) = shown.owner else {
        let owner = (at_write.owner.or(part.page_owner)).unwrap_or(Owner::Unknown);
        let region = match owner {
            Owner::Process => Region::Anon,
            Owner::File => Region::PageCache,
            _ => Region::Pages,
        };
        return Holder {
            owner: Some(owner),
            region: at_write.region.clone().or(Some(region)),
            state,
            ..at_write
        };
    };
    let at_write = Some(at_write).filter(|it| it.owner == Some(owner));
    let at_write = at_write.unwrap_or_default();
    let region = shown
        .region
        .or(at_write.region)
        .unwrap_or(match freed.kind {
            ReleaseKind::Vfree => Region::Vmalloc,
            ReleaseKind::Slab => Region::Pages,
            _ => Region::Anon,
        });
    Holder {
        vaddr: Some(vaddr),
        region: Some(region),
        state,
        path: at_write.path,
        ..shown
    }
}
