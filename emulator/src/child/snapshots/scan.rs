//! One pass over the whole machine, for one secret.

use std::cell::Cell;

use linger_introspection::{Kernel, Survey};
use linger_observers::Family;
use linger_records::{Place, Row};
use linger_scenario_format::limits;
use linger_taint_engine::residue::{self, Area, Examined, Examiner};

use super::holders::{Holders, PAGE};
use crate::child::machine::{Machine, Source};
use crate::child::tracker::Tracker;

// When the engine reaches its own bounds, the run ends with a message that names these limits.
const _: () = assert!(residue::MAX_PIECES == limits::ROWS);
const _: () = assert!(residue::MAX_READABLE_BYTES == limits::ROW_BYTES);

/// Bounds the rows of a whole play, so that a guest cannot fill the host's memory with them.
#[derive(Default)]
pub struct Quota {
    rows: usize,
    content_bytes: usize,
    is_exceeded: Cell<bool>,
}

impl Quota {
    pub fn spend(&mut self, rows: &[Row]) {
        self.rows += rows.len();
        self.content_bytes += rows.iter().map(|row| row.content.len()).sum::<usize>();
    }

    /// Tells whether a scan has had to leave rows out.
    pub fn is_exceeded(&self) -> bool {
        self.is_exceeded.get()
    }
}

#[derive(Default)]
pub struct Found {
    pub rows: Vec<Row>,
    /// The number of whole copies of which only some bytes were tainted.
    pub partly_tainted_copies: u64,
}

pub struct Scan<'a> {
    pub kernel: &'a Kernel,
    pub machine: &'a Machine,
    pub tracker: &'a Tracker,
    pub family: &'a Family,
    /// See [`Holders::only_process`].
    pub only_process: Option<u32>,
    pub pc: u64,
    pub quota: &'a Quota,
}

impl Scan<'_> {
    pub fn survey(&self) -> Survey<'_> {
        let machine = self.machine;
        let cpu = machine.cpus.state(machine.cpus.running(), self.pc);
        Survey::new(self.kernel, &machine.ram, &cpu, Some(machine.root_disk()))
    }

    /// Lets `examine` find the secret's bytes in each area, and gives every row its holder.
    pub fn rows(&self, examiner: &Examiner, examine: Examine) -> Found {
        let holders = Holders {
            survey: self.survey(),
            journal: &self.tracker.recorder.journal,
            layout: self.machine.cpus.layout(),
            examiner,
            family: self.family.members(),
            only_process: self.only_process,
        };
        let mut found = Found::default();
        let (mut count, mut bytes) = (self.quota.rows, self.quota.content_bytes);
        // Returns `None` if some rows had to be left out.
        let mut add = |examined: Examined, area: &Area, source: Source| {
            found.partly_tainted_copies += examined.partly_tainted_copies;
            for page in (examined.rows).chunk_by(|a, b| a.address / PAGE == b.address / PAGE) {
                let held = page.iter().flat_map(|row| holders.rows(row, area, source));
                for row in examiner.fold_crowds(held.collect(), area) {
                    (count, bytes) = (count + 1, bytes + row.content.len());
                    (count <= limits::ROWS && bytes <= limits::ROW_BYTES)
                        .then(|| found.rows.push(row))?;
                }
            }
            (!examined.is_cut_short).then_some(())
        };
        for_each_area(self.machine, self.tracker, |area, source| {
            let fits = match examine {
                Examine::ByTaint => {
                    (examiner.examine(area)).try_for_each(|it| add(it, area, source))
                }
                Examine::BySearch(search) => add(search(area), area, source),
            };
            self.quota.is_exceeded.update(|it| it || fits.is_none());
        });
        found
    }
}

#[derive(Clone, Copy)]
pub enum Examine<'a> {
    ByTaint,
    BySearch(&'a dyn Fn(&Area) -> Examined),
}

/// Shows `visit` all of the machine, in the form that the engine examines.
pub fn for_each_area(machine: &Machine, tracker: &Tracker, mut visit: impl FnMut(&Area, Source)) {
    machine.for_each_contents(&mut |contents| {
        let area = Area {
            place: contents.place,
            address: contents.address,
            bytes: contents.bytes,
            tags: contents.tags,
            public: match contents.place {
                Place::Ram => &tracker.public,
                _ => &[],
            },
        };
        visit(&area, contents.source);
    });
}

/// Marks a row of a secret that taint is not expected to follow everywhere. Such a row is no
/// failure of tracking.
pub fn mark_found_by_search(row: &mut Row) {
    let details = row.holder.detail.iter().map(String::as_str);
    row.holder.detail = Some(Vec::from_iter(details.chain(["found by search"])).join("; "));
    row.tracked = true;
}
