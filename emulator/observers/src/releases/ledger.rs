//! Takes a release from the start of its call to its end.

use std::ops::Range;

use linger_introspection::{
    ContextId, CpuState, PhysAddr, ReleaseInspector, Task, UserRange, VirtAddr,
};
use linger_journal::{Space, TaggedMemory};
use linger_records::{Holder, Owner, Region, ReleaseKind};
use linger_scenario_format::script::Script;
use linger_taint_engine::residue::{Area, Examiner};
use linger_taint_engine::tag;

use super::history::{History, Mark};
use super::open_calls::{OpenCall, OpenCalls, Outcome, Until};
use crate::event::{Effect, RamPart};
use crate::family::Family;
use crate::freed::{FreedMemory, FreedPart};
use crate::scene::{PAGE, Scene, by_page};

/// At most this many pages that may hold a secret are examined for one call, which is 256 MiB.
const MAX_PARTS: usize = 1 << 16;
/// Past this number, the oldest call is taken to have ended, and to have wiped nothing.
const MAX_OPEN_CALLS: usize = 256;
pub const UNREADABLE: &str = "could not be read";
const TOO_LARGE: &str = "was too large to examine";

/// The bytes must lie within one page.
pub fn is_tainted(memory: &dyn TaggedMemory, start: PhysAddr, size: usize) -> bool {
    (memory.tags_at(start, size)).is_some_and(|tags| tag::union(tags) != 0)
}

/// The machine, stopped at an event.
pub struct Stop<'s, 'a> {
    pub scene: &'s mut Scene<'a>,
    pub family: &'s Family,
    pub guest: ReleaseInspector<'a>,
}

impl<'s, 'a> Stop<'s, 'a> {
    pub fn new(scene: &'s mut Scene<'a>, family: &'s Family) -> Self {
        Self {
            guest: ReleaseInspector::new(scene.kernel, scene.cpu.memory, scene.cpu.state()),
            scene,
            family,
        }
    }

    /// Records that a release may have been missed. `why` follows "release that".
    pub fn lose(&mut self, kind: ReleaseKind, why: &str) {
        self.scene.ask(Effect::Loss(kind.loss(why)));
    }

    /// Describes the return of the function at whose first instruction the CPU stands.
    pub fn until_return(&self) -> Option<Until> {
        Some(Until::Return {
            address: self.guest.return_address()?,
            stack_pointer: (self.guest.cpu.stack_pointer() + self.guest.cpu.pointer_size()).0,
        })
    }

    pub fn is_tainted(&self, physical: PhysAddr, size: usize) -> bool {
        is_tainted(self.scene.cpu.memory, physical, size)
    }

    /// Whether some byte in a range of the running process is tainted.
    pub fn has_taint_in(&self, range: Range<u64>) -> bool {
        let mut has_taint = false;
        (self.guest).walk(range, |_, physical, size| {
            has_taint |= self.is_tainted(physical, size)
        });
        has_taint
    }

    /// Cuts a range of the kernel's addresses into pages. The caller must bound the range.
    pub fn kernel_parts(&self, range: Range<u64>) -> impl Iterator<Item = RamPart> {
        by_page(range.start, range.end.saturating_sub(range.start)).filter_map(|(vaddr, size)| {
            Some(RamPart {
                vaddr: VirtAddr(vaddr),
                physical: self.guest.translate(VirtAddr(vaddr))?,
                size,
            })
        })
    }

    /// The holder of memory that the running process gives back.
    pub fn process_holder(&self, task: Task, region: Option<Region>) -> Holder {
        Holder {
            owner: Some(Owner::Process),
            pid: Some(task.pid),
            process: Some(task.name.to_string()),
            region,
            in_program: self.family.has(task),
            ..Holder::default()
        }
    }
}

/// What a call that has just begun is going to give back.
pub struct Captured {
    pub kind: ReleaseKind,
    pub task: Task,
    parts: Vec<FreedPart>,
    frees_for_others: Vec<PhysAddr>,
}

pub struct Ledger {
    pub history: History,
    pub open: OpenCalls,
    /// A watched value need not be tainted, so all freed memory is searched for it.
    watched: Vec<Examiner>,
    /// The same goes for these, once tracking has begun.
    sought: Vec<Examiner>,
    /// A strict `exec` step compares all that its program gives back with a twin, tainted or not.
    pub is_strict: bool,
}

impl Ledger {
    pub fn new(script: &Script, sought: Vec<Examiner>) -> Self {
        let watched = script.watched.iter();
        Self {
            history: History::default(),
            open: OpenCalls::default(),
            is_strict: false,
            sought,
            watched: Vec::from_iter(
                watched.map(|it| {
                    Examiner::watching(&it.name, &it.value).with_public_parts(&it.decoded)
                }),
            ),
        }
    }

    pub fn has_watched_values(&self) -> bool {
        !self.watched.is_empty()
    }

    pub fn searches(&self) -> bool {
        self.has_watched_values() || !self.sought.is_empty()
    }

    fn keeps_clean_memory(&self, (kind, task): (ReleaseKind, Task), stop: &Stop) -> bool {
        self.is_strict && !kind.is_in_kernel() && stop.family.has(task)
    }

    /// The quick test that nearly all freed memory fails.
    pub fn may_hold_secret(&self, part: &RamPart, stop: &Stop) -> bool {
        self.searches() || stop.is_tainted(part.physical, part.size)
    }

    /// Tells whether it cannot matter if a process frees a block that has no taint.
    pub fn needs_only_taint(&self) -> bool {
        !self.searches() && !self.is_strict && self.open.0.is_empty()
    }

    /// Tells whether it cannot matter if the running process gives this range back.
    pub fn can_ignore(&self, range: Range<u64>, stop: &Stop) -> bool {
        let mut is_clean = self.needs_only_taint();
        let unseen = (stop.guest).walk(range, |_, physical, size| {
            is_clean = is_clean && !stop.is_tainted(physical, size);
        });
        is_clean && unseen == UserRange::default()
    }

    /// Copies the parts of a range of the running process for which `is_given_back` is true.
    pub fn capture_user(
        &self,
        (kind, task): (ReleaseKind, Task),
        range: Range<u64>,
        is_given_back: impl Fn(&Stop, PhysAddr) -> bool,
        stop: &mut Stop,
    ) -> Option<Captured> {
        let (mut parts, keeps_all) = (Vec::new(), self.keeps_clean_memory((kind, task), stop));
        let unseen = stop.guest.walk(range, |vaddr, physical, size| {
            let part = RamPart {
                vaddr,
                physical,
                size,
            };
            if (keeps_all || self.may_hold_secret(&part, stop)) && is_given_back(stop, physical) {
                parts.push(part);
            }
        });
        if unseen.is_cut_short {
            stop.lose(kind, TOO_LARGE);
        }
        // The kernel released the page when it swapped it out, but that is not held against a program.
        if unseen.has_swapped_pages && stop.family.has(task) {
            stop.lose(kind, "had pages in swap");
        }
        self.capture(kind, parts, stop)
    }

    /// Copies those of `candidates` that hold something which has not been given back before.
    /// Returns `None` if the call is of no interest.
    pub fn capture(
        &self,
        kind: ReleaseKind,
        mut candidates: Vec<RamPart>,
        stop: &mut Stop,
    ) -> Option<Captured> {
        candidates.first()?;
        let task = stop.guest.task()?;
        if candidates.len() > MAX_PARTS {
            candidates.truncate(MAX_PARTS);
            stop.lose(kind, TOO_LARGE);
        }
        let (mut parts, mut frees_for_others) = (Vec::new(), Vec::new());
        for candidate in candidates {
            let page = candidate.physical.page();
            let claims = Vec::from_iter(self.open.claims(task, page));
            if kind == ReleaseKind::Pages && !claims.is_empty() {
                frees_for_others.push(page);
            }
            if !claims.contains(&(page.0..page.0 + PAGE))
                && let Some(mut part) = self.copy(candidate, (kind, task), stop)
            {
                claims.iter().for_each(|claim| part.leave_out(claim));
                parts.push(part);
            }
        }
        if !self.keeps_clean_memory((kind, task), stop) && !self.has_watched_value(&parts) {
            parts.retain(|part| tag::union(&part.tags) != 0);
        }
        (!parts.is_empty() || !frees_for_others.is_empty()).then_some(Captured {
            kind,
            task,
            parts,
            frees_for_others,
        })
    }

    /// Copies whole pages for a call that gives them back one by one, and ends at `until`. They join
    /// that call if it has begun. Otherwise they are returned, unless they are of no interest.
    pub fn capture_more(
        &mut self,
        (kind, task): (ReleaseKind, Task),
        candidates: impl Iterator<Item = RamPart>,
        until: Until,
        stop: &mut Stop,
    ) -> Option<Captured> {
        let keeps_all = self.keeps_clean_memory((kind, task), stop);
        let parts = candidates.filter(|it| {
            (keeps_all || self.may_hold_secret(it, stop))
                && self.open.claims(task, it.physical).next().is_none()
        });
        let parts = parts.filter_map(|it| self.copy(it, (kind, task), stop));
        let parts = Vec::from_iter(parts.take(MAX_PARTS + 1));
        let call = (self.open.0.iter_mut()).rfind(|it| it.task == task && it.until == until);
        if parts.len() + call.as_ref().map_or(0, |it| it.freed.parts.len()) > MAX_PARTS {
            stop.lose(kind, TOO_LARGE);
            return None;
        }
        if let Some(call) = call {
            parts.into_iter().for_each(|part| call.add(part));
            return None;
        }
        (!parts.is_empty()).then_some(Captured {
            kind,
            task,
            parts,
            frees_for_others: Vec::new(),
        })
    }

    fn copy(
        &self,
        at: RamPart,
        (kind, task): (ReleaseKind, Task),
        stop: &Stop,
    ) -> Option<FreedPart> {
        let (memory, journal) = (stop.scene.cpu.memory, &*stop.scene.journal);
        let tags = memory.tags_at(at.physical, at.size)?;
        let pid = (!kind.is_in_kernel()).then_some(task.pid);
        let (mut writers, mut old) = (Vec::new(), Vec::new());
        let mut has_news = self.searches() || self.keeps_clean_memory((kind, task), stop);
        let tainted = tainted_span(tags);
        let start = at.physical.0 + tainted.start as u64;
        for (run, flow) in journal.writer_runs(Space::Ram.at(start), &tags[tainted.clone()]) {
            let range = start + run.start as u64..start + run.end as u64;
            let run = tainted.start + run.start..tainted.start + run.end;
            let Some(flow) = flow else {
                has_news |= tag::union(&tags[run]) != 0;
                continue;
            };
            let known = old.len();
            old.extend((self.history).given_back(
                range.clone(),
                journal.last_written_ns(flow),
                pid,
            ));
            has_news |= !old[known..].contains(&range);
            writers.push((run, flow));
        }
        let mut bytes = has_news.then(|| vec![0; at.size])?;
        memory.read(at.physical, &mut bytes).then_some(())?;
        let is_shared = pid.is_some() && stop.guest.is_shared(at.physical) != Some(false);
        let is_unmapped = matches!(kind, ReleaseKind::Munmap | ReleaseKind::Madvise);
        let mut part = FreedPart {
            vaddr: at.vaddr,
            physical: at.physical,
            bytes,
            tags: tags.to_vec(),
            offsets: match tainted.is_empty() {
                true => Vec::new(),
                false => journal.offsets(Space::Ram.at(at.physical.0), at.size),
            },
            writers,
            page_owner: (kind == ReleaseKind::Pages)
                .then(|| stop.guest.owner_before_free(at.physical))
                .flatten(),
            is_shared,
            // A page that cannot be read counts as a copy, since a check must not overlook one.
            is_file_copy: is_unmapped
                && !is_shared
                && stop.guest.is_copy_of_file(at.physical) != Some(false),
        };
        old.iter().for_each(|range| part.leave_out(range));
        Some(part)
    }

    /// This only spares the copying of memory that has no such value. The emulator searches what is
    /// left as it searches a snapshot, and so leaves out the pieces that the guest held beforehand.
    fn has_watched_value(&self, parts: &[FreedPart]) -> bool {
        if !self.searches() {
            return false;
        }
        let (bytes, tags) = FreedPart::joined(parts);
        let area = Area::of_ram(0, &bytes, &tags);
        (self.watched.iter().chain(&self.sought)).any(|it| match it.searches_clean_memory() {
            true => it.finds_clean_material(&area),
            false => !it.search(&area).rows.is_empty(),
        })
    }

    /// Waits for the end of the call. If that cannot be seen, the release counts at once.
    pub fn begin(
        &mut self,
        captured: Captured,
        (freed_by, holder): (ContextId, Holder),
        end: Option<(Until, Outcome)>,
        stop: &mut Stop,
    ) {
        let freed = FreedMemory {
            kind: captured.kind,
            guest_ns: stop.scene.cpu.position.ns,
            freed_by,
            holder,
            parts: captured.parts,
        };
        let Some((until, outcome)) = end else {
            return self.commit(freed, captured.task, stop);
        };
        if let Until::Return { address, .. } = until {
            stop.scene.ask(Effect::ProbeInstruction(address));
        }
        if self.open.0.len() == MAX_OPEN_CALLS {
            let oldest = self.open.0.remove(0);
            self.commit(oldest.freed, oldest.task, stop);
        }
        let mut call = OpenCall::new(captured.task, until, outcome, freed);
        call.frees_for_others = captured.frees_for_others;
        self.open.0.push(call);
    }

    pub fn end_returning_calls(&mut self, stop: &mut Stop) {
        let address = stop.scene.pc();
        if self.open.awaits(address) {
            let stack_pointer = stop.guest.cpu.registers[CpuState::RSP];
            let until = Until::Return {
                address,
                stack_pointer,
            };
            self.end_calls(until, stop);
        }
    }

    /// Ends the running thread's calls that were waiting for `until`.
    pub fn end_calls(&mut self, until: Until, stop: &mut Stop) {
        let Some(task) = self.open.0.first().and_then(|_| stop.guest.task()) else {
            return;
        };
        let memory = stop.scene.cpu.memory;
        while let Some(call) = self.open.end((task.tid, until), &stop.guest, memory) {
            if matches!(
                call.outcome,
                Outcome::Free(_) | Outcome::PoolFree(_) | Outcome::Realloc { .. }
            ) {
                self.cover_private_copies(&call.freed, stop);
            }
            self.commit(call.freed, call.task, stop);
        }
    }

    /// When an allocator writes to a freed block in a page that is shared with a parent or a child,
    /// the kernel copies the page. The block in that copy has been given back by the same call.
    fn cover_private_copies(&mut self, freed: &FreedMemory, stop: &Stop) {
        for part in &freed.parts {
            let copy = stop.guest.translate(part.vaddr);
            let Some(copy) = copy.filter(|&it| it != part.physical) else {
                continue;
            };
            let tags = (stop.scene.cpu.memory.tags_at(copy, part.tags.len())).unwrap_or_default();
            for flow in stop.scene.journal.latest_first(Space::Ram.at(copy.0), tags) {
                self.history.blame(flow, freed.freed_by);
            }
            self.history.add(Mark {
                range: copy.0..copy.0 + tags.len() as u64,
                ns: stop.scene.cpu.position.ns,
                only_by: None,
            });
        }
    }

    /// Counts the calls that will never end: those that a process has made in user space, or all.
    pub fn abandon_calls(&mut self, pid: Option<u32>, stop: &mut Stop) {
        let is_abandoned = |call: &mut OpenCall| {
            pid.is_none_or(|pid| call.task.pid == pid && !call.freed.kind.is_in_kernel())
        };
        for call in Vec::from_iter(self.open.0.extract_if(.., is_abandoned)) {
            self.commit(call.freed, call.task, stop);
        }
    }

    fn commit(&mut self, freed: FreedMemory, task: Task, stop: &mut Stop) {
        for part in &freed.parts {
            (part.flows()).for_each(|flow| self.history.blame(flow, freed.freed_by));
            self.history.add(Mark {
                range: part.physical_range(),
                ns: freed.guest_ns,
                only_by: part.is_shared.then_some(task.pid),
            });
        }
        (freed.split()).for_each(|freed| stop.scene.ask(Effect::Release(freed)));
    }
}

/// Gives offsets outside which no byte is tainted.
fn tainted_span(tags: &[u8]) -> Range<usize> {
    const BLOCK: usize = 128;
    let is_tainted = |block: &[u8]| tag::union(block) != 0;
    let first = tags.chunks(BLOCK).position(is_tainted).unwrap_or(0);
    let end = (tags.chunks(BLOCK).rposition(is_tainted)).map_or(0, |last| last + 1);
    first * BLOCK..tags.len().min(end * BLOCK)
}
