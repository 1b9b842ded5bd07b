//! Cuts rows where their holder changes, and gives each its holder and its flows.

use std::collections::BTreeSet;
use std::ops::Range;

use linger_introspection::{PhysAddr, Pieces, RegisterBank, Survey};
use linger_journal::{CpuIndex, DiskId, Journal, Space, WriterRun};
use linger_observers::Family;
use linger_records::{FlowId, Holder, Owner, Place, Region, Row, State};
use linger_taint_engine::cpu::Layout;
use linger_taint_engine::residue::{Area, Examiner};

use crate::child::machine::Source;

pub const PAGE: u64 = 4096;

pub struct Holders<'a> {
    pub survey: Survey<'a>,
    pub journal: &'a Journal,
    pub layout: &'a Layout,
    pub examiner: &'a Examiner,
    /// The processes of the latest `exec` step.
    pub family: &'a Family,
    /// If this is set, only the bytes that this process holds, or has freed, get rows. Those that
    /// it shares with a running process of the program are left to that one, which may wipe them.
    pub only_process: Option<u32>,
    /// Whether the first process is exiting. It leaves shared memory to any descendant that maps it.
    pub is_exit: bool,
    /// The pages that it has left in that way. They count as held by each descendant.
    pub left_pages: &'a BTreeSet<u64>,
}

impl Holders<'_> {
    /// Cuts a row where its holder changes. Bytes that several processes share get a row for each.
    pub fn rows(&self, row: &Row, area: &Area, source: Source) -> Vec<Row> {
        let range = row.address..row.address + row.length;
        let start = source.at(row.address);
        let tags = &area.tags[(row.address - area.address) as usize..][..row.length as usize];
        let mut pieces = match source {
            Source::Register { cpu, name, offset } => {
                vec![(range, vec![self.of_register(cpu, name, offset)])]
            }
            Source::Space(Space::Ram) => self.in_ram(row, self.journal.writer_runs(start, tags)),
            Source::Space(Space::Disk(DiskId::Root)) => self.survey.root_disk_holders(range),
            Source::Space(Space::Disk(DiskId::Swap)) => self.survey.swap_holders(range),
            Source::Space(space) => {
                let holder = Holder {
                    owner: Some(Owner::Device),
                    region: space.device_region(row.address),
                    ..Holder::default()
                };
                vec![(range, vec![holder])]
            }
        };
        if !row.form.is_readable() {
            // A password hash can leave megabytes of unreadable taint. Without this, each of its
            // pages would become a row.
            pieces.dedup_by(|next, last| next.0.start % PAGE == 0 && join(last, next, |_, _| true));
        }

        let mut rows = Vec::new();
        for (range, holders) in pieces {
            let is_shared = |it: &Holder| {
                process_holding(it).is_some_and(|pid| {
                    Some(pid) != self.only_process && self.family.is_running(pid)
                })
            };
            let is_shared = holders.iter().any(is_shared);
            if self.only_process.is_some() && is_shared {
                continue;
            }
            let is_left = self.is_exit
                && is_shared
                && Space::of(start) == Space::Ram
                && self.survey.is_in_shared_memory(PhysAddr(range.start));
            let within = (range.start - row.address) as usize..(range.end - row.address) as usize;
            let mut part = self.examiner.slice(row, range, area);
            part.flows = (self.journal).latest_first(start.plus(within.start), &tags[within]);
            let parts = std::iter::repeat_n(part, holders.len());
            rows.extend(parts.zip(holders).map(|(part, holder)| Row {
                holder: Holder {
                    in_program: !is_left && self.is_in_program(&holder, &part, Space::of(start)),
                    ..holder
                },
                ..part
            }));
        }
        if let Some(pid) = self.only_process {
            rows.retain(|row| row.holder.in_program && self.is_or_was_held_by(row, pid));
        }
        rows
    }

    fn is_or_was_held_by(&self, row: &Row, pid: u32) -> bool {
        match row.holder.owner {
            // If no process is named, `execve` is filling this page for the next program.
            Some(Owner::Process) => row.holder.pid == Some(pid),
            _ => {
                process_holding(&row.holder) == Some(pid)
                    || row.place == Place::Ram && self.left_pages.contains(&(row.address / PAGE))
                    || (row.flows.iter()).any(|&it| self.journal.process_of(it) == Some(pid))
            }
        }
    }

    /// Decides whether a row belongs to the program of an `exec` step, and so counts in its verdict.
    ///
    /// Memory that a process holds belongs to the program if the process does. Memory that has been
    /// freed belongs to it if one of its processes may have had the copy. Where that cannot be told,
    /// the answer is yes, because a leak that passes is worse than a false alarm.
    ///
    /// A disk file's own pages never belong to it, nor does a place that the kernel has abandoned.
    fn is_in_program(&self, holder: &Holder, row: &Row, space: Space) -> bool {
        let (family, is_swap) = (self.family.members(), space == Space::Disk(DiskId::Swap));
        let is_abandoned = || self.journal.is_abandoned(space.at(row.address), &row.flows);
        if let Some(pid) = process_holding(holder) {
            return family.contains(&pid)
                && match space {
                    Space::Ram => !self.survey.is_in_disk_file(PhysAddr(row.address)),
                    // A page that is back in RAM may keep a slot whose contents are out of date.
                    _ => !is_swap || self.survey.is_swap_referenced(row.address) || !is_abandoned(),
                };
        }
        let is_live = holder.state == Some(State::Live);
        if is_live || family.is_empty() || !(space == Space::Ram || is_swap) || is_abandoned() {
            return false;
        }
        // A copy that only the search found has no flows to tell whose it was.
        let may_have_been_a_process = matches!(
            holder.owner,
            Some(Owner::Free | Owner::Process | Owner::Unknown)
        );
        let was_own = |&flow: &FlowId| self.journal.was_in_memory_of(flow, family);
        row.flows.iter().any(was_own) || row.flows.is_empty() && may_have_been_a_process
    }

    fn of_register(&self, cpu: CpuIndex, name: &str, offset: u32) -> Holder {
        let bank = match self.layout.is_general(offset) {
            true => RegisterBank::General,
            false => RegisterBank::Vector,
        };
        Holder {
            region: Some(Region::Register(name.to_owned())),
            ..self.survey.register_holder(cpu.0, bank)
        }
    }

    fn in_ram(&self, row: &Row, writers: impl Iterator<Item = WriterRun>) -> Pieces {
        let mut pieces = Pieces::new();
        for (range, writer) in stretches(row, writers) {
            let mut more = match writer.and_then(|id| self.journal.last_write(id)) {
                Some(write) => (self.survey).holders_since(range, &write, &self.journal.tenancies),
                None => self.survey.holders(range),
            };
            // If these two pieces differ only in their writer, they are one row.
            if let Some((last, next)) = pieces.last_mut().zip(more.first()) {
                let distance = next.0.start - last.0.start;
                let continues = |a: &Holder, b: &Holder| {
                    a.vaddr.map(|vaddr| vaddr.wrapping_add(distance)) == b.vaddr
                };
                if join(last, next, continues) {
                    more.remove(0);
                }
            }
            pieces.extend(more);
        }
        pieces
    }
}

/// Gives the process whose memory or registers these are at present.
pub fn process_holding(holder: &Holder) -> Option<u32> {
    let is_saved =
        holder.state == Some(State::Live) && holder.region == Some(Region::SavedRegisters);
    holder
        .pid
        .filter(|_| is_saved || holder.owner == Some(Owner::Process))
}

/// Cuts a row where its writer changes, and at the end of each page. Clean bytes within a row, such
/// as the zeros of UTF-16, have no writer and stay with their neighbour.
fn stretches(
    row: &Row,
    writers: impl Iterator<Item = WriterRun>,
) -> Vec<(Range<u64>, Option<FlowId>)> {
    let mut stretches: Vec<(Range<u64>, Option<FlowId>)> = Vec::new();
    for (run, writer) in writers {
        let (address, end) = (row.address + run.start as u64, row.address + run.end as u64);
        // In a page of unreadable taint the writer changes every few bytes, but the holder does not.
        let is_bulk = !row.form.is_readable() && row.length >= PAGE;
        match stretches.last_mut() {
            Some((range, last))
                if address % PAGE != 0
                    && (is_bulk
                        || writer.is_none()
                        || last.is_none_or(|id| Some(id) == writer)) =>
            {
                (range.end, *last) = (end, last.or(writer));
            }
            _ => stretches.push((address..end, writer)),
        }
    }
    stretches
}

type Piece = (Range<u64>, Vec<Holder>);

/// Extends `last` to cover `next`, if their holders differ only in address and detail and each pair
/// of them satisfies `also`. Tells whether it did.
fn join(last: &mut Piece, next: &Piece, also: impl Fn(&Holder, &Holder) -> bool) -> bool {
    let alike = |(a, b): (&Holder, &Holder)| {
        (a.owner, a.pid, &a.region, a.state, &a.path)
            == (b.owner, b.pid, &b.region, b.state, &b.path)
            && also(a, b)
    };
    let joins = last.1.len() == next.1.len() && last.1.iter().zip(&next.1).all(alike);
    if joins {
        last.0.end = next.0.end;
    }
    joins
}
