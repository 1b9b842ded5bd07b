//! Decides which parts of the machine a snapshot covers.
//!
//! A program may have any number of children, so the examination of one costs only what it holds.

use std::ops::Range;

use linger_introspection::{PhysAddr, Survey, UserPage};
use linger_journal::{CpuIndex, DiskId, Space};
use linger_records::Place;
use linger_taint_engine::flows::Location;

use super::holders::PAGE;
use crate::child::machine::{Contents, Cpus, Machine, Source};

pub const SWAP: Space = Space::Disk(DiskId::Swap);

/// The places that one process or thread holds.
pub struct Holdings {
    /// The ranges are sorted, and none touches another.
    ram: Vec<Range<u64>>,
    swap: Vec<Range<u64>>,
    /// The CPUs whose registers may be its own.
    cpus: Vec<CpuIndex>,
    /// A process's pages, in order of virtual address.
    pub pages: Vec<UserPage>,
}

impl Holdings {
    /// `written` are the pages to which the process has written taint, and which it may have given
    /// back. Returns `None` if the process's memory cannot be listed.
    pub fn of_process(
        survey: &Survey,
        cpus: &Cpus,
        pid: u32,
        written: Vec<Location>,
    ) -> Option<Self> {
        let pages = survey.pages_of(pid)?;
        let whole = |start: u64| start..start + PAGE;
        let written_in = |space: Space| {
            let pages = written.iter().filter(move |it| Space::of(**it) == space);
            pages.map(|it| whole(it.address))
        };
        let ram = pages.iter().filter_map(|it| Some(whole(it.ram?.0)));
        let swap = pages.iter().filter_map(|it| it.swap.map(whole));
        Some(Self {
            ram: joined((ram.chain(written_in(Space::Ram))).chain(survey.saved_registers_of(pid))),
            swap: joined(swap.chain(written_in(SWAP))),
            cpus: cpus.all().collect(),
            pages,
        })
    }

    pub fn of_running_thread(survey: &Survey, cpus: &Cpus) -> Self {
        Self {
            ram: joined(survey.own_saved_registers().into_iter()),
            swap: Vec::new(),
            cpus: Vec::from_iter(survey.has_own_vector_registers().then(|| cpus.running())),
            pages: Vec::new(),
        }
    }

    pub fn for_each_contents(&self, machine: &Machine, visit: &mut dyn FnMut(Contents)) {
        let ram = (self.ram.iter()).filter_map(|it| contents_at(machine, Space::Ram, it.clone()));
        ram.for_each(&mut *visit);
        (self.cpus.iter()).for_each(|&cpu| machine.for_each_register(cpu, visit));
        let swap = (self.swap.iter()).filter_map(|it| contents_at(machine, SWAP, it.clone()));
        swap.for_each(visit);
    }
}

fn joined(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut ranges = Vec::from_iter(ranges);
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    ranges
}

/// Gives a range of RAM or of the swap disk, or `None` if the machine has no such range.
pub fn contents_at(machine: &Machine, space: Space, range: Range<u64>) -> Option<Contents<'_>> {
    let size = (range.end - range.start) as usize;
    let (place, (bytes, tags)) = match space {
        Space::Ram if machine.keeps(Place::Ram) => {
            let span = machine.ram.span_at(PhysAddr(range.start), size)?;
            let ram = &machine.ram;
            (Place::Ram, (ram.bytes(span), ram.tags(span)))
        }
        Space::Disk(id) => {
            let disk = machine.devices.drives.disk(id);
            (Place::Disk, disk.written_at(range.start, size)?)
        }
        _ => return None,
    };
    Some(Contents {
        place,
        source: Source::Space(space),
        address: range.start,
        bytes,
        tags,
        pages: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_that_touch_or_overlap_are_joined() {
        let ranges = [8..9, 0..4, 1..2, 4..6, 8..9];
        assert_eq!(joined(ranges.into_iter()), [0..6, 8..9]);
    }
}
