//! Cuts rows where their holder changes, and gives each its holder and its flows.

use std::ops::Range;

use linger_introspection::{Pieces, RegisterBank, Survey};
use linger_records::{FlowId, Holder, Owner, Place, Region, Row, State};
use linger_taint_engine::cpu::Layout;
use linger_taint_engine::residue::{Area, Examiner};
use rustc_hash::FxHashSet;

use super::devices::{ROOT_DISK, SWAP_DISK};
use super::journal::{Journal, Space, WriterRun};

pub const PAGE: u64 = 4096;

/// What an area is a part of.
#[derive(Clone, Copy)]
pub enum Whole<'a> {
    Space(Space),
    /// Its name and its offset from `env`.
    Register(&'a str, u32),
}

pub struct Holders<'a> {
    pub survey: Survey<'a>,
    pub journal: &'a Journal,
    pub layout: &'a Layout,
    pub examiner: &'a Examiner,
    /// The processes of the latest `exec` step.
    pub family: &'a FxHashSet<u32>,
    /// If set, there are rows only for what this one of them holds alone, or has given back.
    pub leaving: Option<u32>,
}

impl Holders<'_> {
    /// Bytes that processes share get a row for each of them.
    pub fn rows(&self, row: &Row, area: &Area, whole: Whole) -> Vec<Row> {
        let range = row.address..row.address + row.length;
        let start = match whole {
            Whole::Space(space) => space.at(row.address),
            Whole::Register(_, offset) => Space::Registers.at(u64::from(offset) + row.address),
        };
        let tags = &area.tags[(row.address - area.address) as usize..][..row.length as usize];
        let mut pieces = match whole {
            Whole::Register(name, offset) => vec![(range, vec![self.of_register(name, offset)])],
            Whole::Space(Space::Ram) => self.in_ram(row, self.journal.writer_runs(start, tags)),
            Whole::Space(Space::Disk(ROOT_DISK)) => self.survey.root_disk_holders(range),
            Whole::Space(Space::Disk(SWAP_DISK)) => self.survey.swap_holders(range),
            Whole::Space(space) => {
                let holder = Holder {
                    owner: Some(Owner::Device),
                    region: space.region(row.address),
                    ..Holder::default()
                };
                vec![(range, vec![holder])]
            }
        };
        if !row.form.is_readable() {
            // Megabytes of noise lie in scattered pages, each of which would be a row.
            pieces.dedup_by(|next, last| next.0.start % PAGE == 0 && join(last, next, |_, _| true));
        }

        let mut rows = Vec::new();
        for (range, holders) in pieces {
            if self.leaving.is_some() && holders.iter().any(|it| it.pid != self.leaving) {
                continue;
            }
            let within = (range.start - row.address) as usize..(range.end - row.address) as usize;
            let mut part = self.examiner.slice(row, range, area);
            part.flows = (self.journal).latest_first(start.plus(within.start), &tags[within]);
            let parts = std::iter::repeat_n(part, holders.len());
            rows.extend(parts.zip(holders).map(|(part, holder)| Row {
                holder: Holder {
                    in_program: self.is_in_program(&holder, &part),
                    ..holder
                },
                ..part
            }));
        }
        rows.retain(|row| row.holder.in_program || self.leaving.is_none());
        rows
    }

    /// In doubt, it is.
    fn is_in_program(&self, holder: &Holder, row: &Row) -> bool {
        let is_live = holder.state == Some(State::Live);
        let is_own = holder.owner == Some(Owner::Process)
            || is_live && holder.region == Some(Region::SavedRegisters);
        if let Some(pid) = holder.pid.filter(|_| is_own) {
            return self.family.contains(&pid);
        }
        if is_live || self.family.is_empty() || row.place != Place::Ram {
            return false;
        }
        let is_nobodys = matches!(
            holder.owner,
            Some(Owner::Free | Owner::Process | Owner::Unknown)
        );
        let was_own = |&flow: &FlowId| self.journal.was_in_memory_of(flow, self.family);
        row.flows.iter().any(was_own) || row.flows.is_empty() && is_nobodys
    }

    fn of_register(&self, name: &str, offset: u32) -> Holder {
        let bank = match self.layout.is_general(offset) {
            true => RegisterBank::General,
            false => RegisterBank::Vector,
        };
        Holder {
            region: Some(Region::Register(name.to_owned())),
            ..self.survey.register_holder(bank)
        }
    }

    fn in_ram(&self, row: &Row, writers: impl Iterator<Item = WriterRun>) -> Pieces {
        let mut pieces = Pieces::new();
        for (range, writer) in stretches(row, writers) {
            let mut more = match writer.and_then(|id| self.journal.last_write(id)) {
                Some(write) => (self.survey).holders_since(range, &write, &self.journal.tenancies),
                None => self.survey.holders(range),
            };
            // Only the change of writer has parted these two.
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

/// The stretches of a row that have one writer. Padding has none, and joins its neighbour.
fn stretches(
    row: &Row,
    writers: impl Iterator<Item = WriterRun>,
) -> Vec<(Range<u64>, Option<FlowId>)> {
    let mut stretches: Vec<(Range<u64>, Option<FlowId>)> = Vec::new();
    for (run, writer) in writers {
        let (address, end) = (row.address + run.start as u64, row.address + run.end as u64);
        // In a page of noise the writers alternate every few bytes, and all serve one holder.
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

/// Extends `last` over `next` if their holders differ only in address and detail, and `also` holds.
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
