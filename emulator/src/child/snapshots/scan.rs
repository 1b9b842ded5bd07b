//! One pass over all that a snapshot covers, for one secret.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use linger_introspection::{HeapHistories, Kernel, PhysAddr, Survey};
use linger_journal::Space;
use linger_material::FoundKey;
use linger_observers::{Family, SnapshotKind};
use linger_records::{Holder, Place, Row};
use linger_scenario_format::limits;
use linger_taint_engine::residue::{self, Area, Examined, Examiner};

use super::holders::{Holders, PAGE, process_holding};
use super::scope::{Holdings, contents_at};
use super::seams::{self, Window};
use crate::child::machine::{Contents, Machine, Source};
use crate::child::tracker::Tracker;

// When the engine reaches its own bounds, the run ends with a message that names these limits.
const _: () = assert!(residue::MAX_PIECES == limits::ROWS);
const _: () = assert!(residue::MAX_READABLE_BYTES == limits::ROW_BYTES);

/// No spelling takes more bytes than this for each byte of the secret.
const WIDEST_SPELLING: u64 = 8;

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
    /// See [`Examined::shaped_keys`].
    pub shaped_keys: Vec<FoundKey>,
}

pub struct Scan<'a> {
    pub kernel: &'a Kernel,
    pub machine: &'a Machine,
    pub tracker: &'a Tracker,
    pub family: &'a Family,
    pub heaps: &'a HeapHistories,
    pub kind: SnapshotKind,
    /// See [`Holders::only_process`].
    pub only_process: Option<u32>,
    /// Where that process's rows can be. If that is not known, the whole machine is scanned.
    pub holdings: Option<Holdings>,
    /// See [`Holders::left_pages`].
    pub left_pages: &'a BTreeSet<u64>,
    pub pc: u64,
    pub quota: &'a Quota,
}

impl Scan<'_> {
    pub fn survey(&self) -> Survey<'_> {
        let machine = self.machine;
        let cpu = machine.cpus.state(machine.cpus.running(), self.pc);
        Survey::new(self.kernel, &machine.ram, &cpu, Some(machine.root_disk()))
            .with_other_cpus(machine.cpus.waiting())
            .with_heap_histories(self.heaps)
    }

    /// Shows `visit` all that the snapshot covers, in the form that the engine examines.
    pub fn for_each_area(&self, mut visit: impl FnMut(&Area, Source)) {
        match &self.holdings {
            Some(holdings) => holdings.for_each_contents(self.machine, &mut |contents| {
                with_area(&contents, self.tracker, |area| visit(area, contents.source));
            }),
            None => for_each_area(self.machine, self.tracker, visit),
        }
    }

    /// Tells whether this snapshot judges what `holder` holds. See [`SnapshotKind::Exit`].
    pub fn counts(&self, holder: &Holder) -> bool {
        let is_running = |pid| self.family.is_running(pid);
        self.kind != SnapshotKind::Exit || !process_holding(holder).is_some_and(is_running)
    }

    /// Gives the numbers of the pages of shared memory in which a running descendant has `rows`.
    pub fn pages_left(&self, rows: &[Row]) -> BTreeSet<u64> {
        let survey = self.survey();
        let left = rows.iter().filter(|row| {
            row.place == Place::Ram
                && !self.counts(&row.holder)
                && survey.is_in_shared_memory(PhysAddr(row.address))
        });
        left.flat_map(|row| row.address / PAGE..(row.address + row.length).div_ceil(PAGE))
            .collect()
    }

    /// A page that is swapped out to a file, or is compressed, cannot be tied to its process. Such a
    /// process must not look clean.
    pub fn refuse_unreachable_pages(&self) -> Result<(), String> {
        let pages = match (self.kind, &self.holdings) {
            (_, Some(holdings)) => &holdings.pages,
            (SnapshotKind::Exit, None) => {
                let survey = self.survey();
                let own = survey
                    .process_ids()
                    .into_iter()
                    .filter(|it| self.family.members().contains(it));
                &Vec::from_iter(own.filter_map(|pid| survey.pages_of(pid)).flatten())
            }
            _ => return Ok(()),
        };
        match pages.iter().any(|it| it.ram.is_none() && it.swap.is_none()) {
            true => Err(
                "a part of the program's memory is swapped out to a file, a second device, zram or \
                 zswap, where it cannot be examined; use only the guest's `swap_mib`"
                    .into(),
            ),
            false => Ok(()),
        }
    }

    /// Lets `examine` find the secret's bytes in each area, and gives every row its holder.
    pub fn rows(&self, examiner: &Examiner, examine: Examine) -> Found {
        let holders = Holders {
            survey: self.survey(),
            journal: &self.tracker.recorder.journal,
            layout: self.machine.cpus.layout(),
            examiner,
            family: self.family,
            only_process: self.only_process,
            is_exit: self.kind == SnapshotKind::Exit,
            left_pages: self.left_pages,
        };
        let mut found = Found::default();
        let (mut count, mut bytes) = (self.quota.rows, self.quota.content_bytes);
        // Returns `None` if some rows had to be left out.
        let mut add = |found: &mut Found, examined: Examined, area: &Area, source: Source| {
            found.partly_tainted_copies += examined.partly_tainted_copies;
            found.shaped_keys.extend(examined.shaped_keys);
            for page in (examined.rows).chunk_by(|a, b| a.address / PAGE == b.address / PAGE) {
                let held = page.iter().flat_map(|row| holders.rows(row, area, source));
                for mut row in examiner.fold_crowds(held.collect(), area) {
                    row.holder.in_program &= self.counts(&row.holder);
                    (count, bytes) = (count + 1, bytes + row.content.len());
                    (count <= limits::ROWS && bytes <= limits::ROW_BYTES)
                        .then(|| found.rows.push(row))?;
                }
            }
            (!examined.is_cut_short).then_some(())
        };
        let note = |fits: Option<()>| self.quota.is_exceeded.update(|it| it || fits.is_none());
        self.for_each_area(|area, source| {
            note(match examine {
                Examine::ByTaint => {
                    (examiner.examine(area)).try_for_each(|it| add(&mut found, it, area, source))
                }
                Examine::BySearch(search) => add(&mut found, search(area), area, source),
            });
        });

        // A piece may have a row already, or be seen again through another process.
        let mut known = None;
        for window in self.windows(&holders.survey, examiner) {
            for (piece, space) in self.across_seams(&window, examiner, examine) {
                let known = known.get_or_insert_with(|| extents(&found.rows));
                let range = piece.address..piece.address + piece.length;
                let before = known.range(..(piece.place, range.end)).next_back();
                if before.is_some_and(|(at, &end)| at.0 == piece.place && range.start < end) {
                    continue;
                }
                known.insert((piece.place, range.start), range.end);
                if let Some(contents) = contents_at(self.machine, space, range) {
                    let examined = Examined {
                        rows: vec![piece],
                        ..Examined::default()
                    };
                    with_area(&contents, self.tracker, |area| {
                        note(add(&mut found, examined, area, contents.source));
                    });
                }
            }
        }
        found
    }

    /// The windows on the seams of each process that the snapshot covers.
    fn windows(&self, survey: &Survey, examiner: &Examiner) -> impl Iterator<Item = Window> {
        let reach = WIDEST_SPELLING * (examiner.secret_length() as u64 + 1);
        let (held, others) = match &self.holdings {
            Some(holdings) => (seams::windows(&holdings.pages, reach), Vec::new()),
            None => (Vec::new(), survey.process_ids()),
        };
        let pages = others.into_iter().filter_map(|pid| survey.pages_of(pid));
        held.into_iter()
            .chain(pages.flat_map(move |it| seams::windows(&it, reach)))
    }

    /// Gives the pieces of each copy that only a search can find, and that crosses a seam. Taint
    /// needs no such help, since it marks each piece.
    fn across_seams(
        &self,
        window: &Window,
        examiner: &Examiner,
        examine: Examine,
    ) -> Vec<(Row, Space)> {
        let (mut bytes, mut tags) = (Vec::new(), Vec::new());
        for &(start, size) in &window.parts {
            let range = start.address..start.address + size;
            let Some(part) = contents_at(self.machine, Space::of(start), range) else {
                return Vec::new();
            };
            bytes.extend_from_slice(part.bytes);
            tags.extend_from_slice(part.tags);
        }
        let area = Area::of_ram(0, &bytes, &tags);
        let mut rows = match examine {
            Examine::ByTaint if window.seams.iter().all(|&at| tags[at as usize] != 0) => Vec::new(),
            Examine::ByTaint => {
                let rows = examiner.examine(&area).flat_map(|it| it.rows);
                rows.filter(|row| !row.tracked).collect()
            }
            Examine::BySearch(search) => search(&area).rows,
        };
        let extent = |row: &Row| row.address..row.address + row.length;
        rows.retain(|row| window.is_crossed_by(&extent(row)));
        let pieces = rows.iter().flat_map(|row| {
            window.cut(extent(row)).map(|(range, start)| {
                let piece = Row {
                    place: if Space::of(start) == Space::Ram {
                        Place::Ram
                    } else {
                        Place::Disk
                    },
                    address: start.address,
                    ..examiner.slice(row, range, &area)
                };
                (piece, Space::of(start))
            })
        });
        pieces.collect()
    }
}

#[derive(Clone, Copy)]
pub enum Examine<'a> {
    ByTaint,
    BySearch(&'a dyn Fn(&Area) -> Examined),
}

/// Shows `visit` all of the machine, in the form that the engine examines.
pub fn for_each_area(machine: &Machine, tracker: &Tracker, mut visit: impl FnMut(&Area, Source)) {
    machine.for_each_contents(&mut |it| with_area(&it, tracker, |area| visit(area, it.source)));
}

fn with_area(contents: &Contents, tracker: &Tracker, visit: impl FnOnce(&Area)) {
    let journal = &tracker.recorder.journal;
    let offset_at = |address| journal.settled_offset(contents.source.at(address));
    visit(&Area {
        place: contents.place,
        address: contents.address,
        bytes: contents.bytes,
        tags: contents.tags,
        pages: contents.pages,
        offsets: journal.keeps_offsets().then_some(&offset_at),
        public: match contents.place {
            Place::Ram => &tracker.public,
            _ => &[],
        },
    });
}

/// Maps the start of each row to its end.
fn extents(rows: &[Row]) -> BTreeMap<(Place, u64), u64> {
    let extent = |row: &Row| ((row.place, row.address), row.address + row.length);
    rows.iter().map(extent).collect()
}

/// Marks a row of a secret that taint is not expected to follow everywhere. Such a row is no
/// failure of tracking.
pub fn mark_found_by_search(row: &mut Row) {
    let details = row.holder.detail.iter().map(String::as_str);
    row.holder.detail = Some(Vec::from_iter(details.chain(["found by search"])).join("; "));
    row.tracked = true;
}
