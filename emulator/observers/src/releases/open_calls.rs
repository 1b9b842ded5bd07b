//! The freeing calls that are under way, and what each has really given back when it ends.
//!
//! Where the end of a call leaves any doubt, the memory counts as given back.

use std::ops::Range;

use linger_introspection::{CpuState, HeapBlock, PhysAddr, ReleaseInspector, Task};
use linger_journal::TaggedMemory;
use rustc_hash::FxHashMap;

use crate::freed::{FreedMemory, FreedPart};

/// `madvise` returns this if its range has a hole, but it still acts on the rest.
const ENOMEM: i64 = -12;

/// How the end of a call is recognised.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Until {
    Return {
        address: u64,
        stack_pointer: u64,
    },
    /// The thread leaves the kernel.
    SystemCallEnds,
}

/// What has to be tested at the end of a call.
pub enum Outcome {
    /// The call may wipe the block.
    Free(HeapBlock),
    /// The call may wipe any part of the block.
    PoolFree(HeapBlock),
    /// The call may also fail, or keep some of the block.
    Realloc { old: HeapBlock, size: u64 },
    /// The call returns how much of the block it has kept.
    ResizeInPlace { start: u64 },
    /// The call may fail.
    Advice,
    /// The call may wipe the object. `is_known_to_wipe` settles it if only `link` had any content.
    Slab {
        link: Range<u64>,
        is_known_to_wipe: bool,
    },
    /// The call may wipe each page, and then the calls around it have released nothing there.
    Pages,
    /// The call leaves all wiping to the page allocator.
    Unmapped,
    /// The same, but the call may leave some of the pages mapped.
    MayUnmap,
}

pub struct OpenCall {
    pub task: Task,
    pub until: Until,
    pub outcome: Outcome,
    pub freed: FreedMemory,
    /// For each page, the index of its part in `freed`, and whether the kernel has wiped it.
    pages: FxHashMap<PhysAddr, (usize, bool)>,
    /// The pages that this call frees for a call around it. They are not in `freed`.
    pub frees_for_others: Vec<PhysAddr>,
}

impl OpenCall {
    pub fn new(task: Task, until: Until, outcome: Outcome, freed: FreedMemory) -> Self {
        let parts = freed.parts.iter().enumerate();
        Self {
            pages: (parts.map(|(index, part)| (part.physical.page(), (index, false)))).collect(),
            frees_for_others: Vec::new(),
            task,
            until,
            outcome,
            freed,
        }
    }

    pub fn add(&mut self, part: FreedPart) {
        (self.pages).insert(part.physical.page(), (self.freed.parts.len(), false));
        self.freed.parts.push(part);
    }

    fn block(&self) -> Option<&HeapBlock> {
        match &self.outcome {
            Outcome::Free(block)
            | Outcome::PoolFree(block)
            | Outcome::Realloc { old: block, .. } => Some(block),
            _ => None,
        }
    }

    /// Removes from `freed` what the call, which has just ended, has not left behind.
    fn settle(&mut self, guest: &ReleaseInspector, memory: &dyn TaggedMemory) {
        let parts = &mut self.freed.parts;
        parts.retain(|part| !self.pages[&part.physical.page()].1);
        // A block's page may have been copied on write. The allocator then works on the copy.
        let now = |part: &FreedPart| {
            let mut bytes = vec![0; part.bytes.len()];
            (memory.read(guest.translate(part.vaddr)?, &mut bytes)).then_some(bytes)
        };
        let gave_nothing_back = match &self.outcome {
            Outcome::Free(block) => is_wiped(parts, now, &block.links, false),
            Outcome::PoolFree(block) => {
                for part in parts.iter_mut() {
                    let tags = guest
                        .translate(part.vaddr)
                        .and_then(|at| memory.tags_at(at, part.tags.len()));
                    if let Some(after) = now(part).zip(tags) {
                        drop_wiped_bytes(part, after, &block.links[0]);
                    }
                }
                false
            }
            Outcome::Realloc { old, size } => match guest.cpu.registers[CpuState::RAX] {
                0 if *size > 0 => true,
                new => {
                    let new = guest
                        .heap_block(new)
                        .map_or(new..new.saturating_add(*size), |block| block.extent);
                    parts.retain_mut(|part| drop_kept_bytes(part, old.extent.start, &new, guest));
                    new.start != old.extent.start && is_wiped(parts, now, &old.links, false)
                }
            },
            Outcome::ResizeInPlace { start } => {
                let kept = *start..start.saturating_add(guest.cpu.registers[CpuState::RAX]);
                parts.retain_mut(|part| drop_kept_bytes(part, *start, &kept, guest));
                false
            }
            Outcome::Advice => guest.system_call().is_some_and(|(_, caller)| {
                let result = caller.registers[CpuState::RAX].cast_signed();
                result < 0 && result != ENOMEM
            }),
            Outcome::Slab {
                link,
                is_known_to_wipe,
            } => is_wiped(parts, now, std::slice::from_ref(link), *is_known_to_wipe),
            Outcome::Pages => {
                parts.retain(|part| !is_page_wiped(part.physical, memory));
                false
            }
            Outcome::MayUnmap => {
                parts.retain(|part| !guest.is_mapped(part.physical));
                false
            }
            Outcome::Unmapped => false,
        };
        if gave_nothing_back {
            parts.clear();
        }
    }
}

/// Drops the bytes of `part` that `realloc` has kept, in place or by moving their page. Tells
/// whether any are left.
fn drop_kept_bytes(
    part: &mut FreedPart,
    old_start: u64,
    new: &Range<u64>,
    guest: &ReleaseInspector,
) -> bool {
    let address = part.vaddr + new.start.wrapping_sub(old_start);
    if new.start == old_start || guest.translate(address) == Some(part.physical) {
        let kept = new.end.saturating_sub(address.0);
        part.skip(kept.min(part.bytes.len() as u64) as usize);
    }
    !part.bytes.is_empty()
}

/// Leaves out the bytes that a call has overwritten. Those under the allocator's `link` were overwritten by
/// luck, unless tainted bytes elsewhere were too.
fn drop_wiped_bytes(part: &mut FreedPart, (bytes, tags): (Vec<u8>, &[u8]), link: &Range<u64>) {
    let is_gone =
        |&at: &usize| tags[at] == 0 && (part.tags[at] != 0 || bytes[at] != part.bytes[at]);
    let gone = Vec::from_iter((0..bytes.len()).filter(is_gone));
    let is_link = |at: usize| link.contains(&(part.vaddr + at as u64).0);
    if gone.iter().any(|&at| !is_link(at) && part.tags[at] != 0)
        || !gone.iter().any(|&at| is_link(at) && part.tags[at] != 0)
    {
        for at in gone {
            (part.bytes[at], part.tags[at]) = (0, 0);
        }
    }
}

/// Tells whether a call has filled the parts with one value, apart from the allocator's `links`.
///
/// If they held that value already, the secret lay under the links alone. It was then overwritten
/// by luck, unless the allocator `is_known_to_wipe`.
fn is_wiped(
    parts: &[FreedPart],
    now: impl Fn(&FreedPart) -> Option<Vec<u8>>,
    links: &[Range<u64>],
    is_known_to_wipe: bool,
) -> bool {
    let (mut filler, mut has_changed) = (None, is_known_to_wipe);
    for part in parts {
        let Some(after) = now(part) else {
            return false;
        };
        for ((&before, after), at) in part.bytes.iter().zip(after).zip(part.vaddr.0..) {
            if !links.iter().any(|link| link.contains(&at)) {
                if *filler.get_or_insert(after) != after {
                    return false;
                }
                has_changed |= before != after;
            }
        }
    }
    has_changed
}

fn is_page_wiped(page: PhysAddr, memory: &dyn TaggedMemory) -> bool {
    let mut bytes = [0; 4096];
    let is_clean = |tags: &[u8]| linger_taint_engine::tag::union(tags) == 0;
    memory.tags_at(page, bytes.len()).is_some_and(is_clean)
        && memory.read(page, &mut bytes)
        && bytes[1..] == bytes[..bytes.len() - 1]
}

/// The calls that are under way, the oldest first.
#[derive(Default)]
pub struct OpenCalls(pub Vec<OpenCall>);

impl OpenCalls {
    /// A quick test. If it is false, no call returns to this address.
    pub fn awaits(&self, pc: u64) -> bool {
        (self.0.iter()).any(|it| matches!(it.until, Until::Return { address, .. } if address == pc))
    }

    /// Gives the ranges of a page that this thread is already giving back, by an outer call.
    pub fn claims(&self, task: Task, page: PhysAddr) -> impl Iterator<Item = Range<u64>> {
        let own = self.0.iter().filter(move |it| it.task == task);
        own.filter_map(move |it| Some(it.freed.parts[it.pages.get(&page)?.0].physical_range()))
    }

    /// Forgets an outer call that has passed its block on. The inner call sees what it has left.
    pub fn supersede(&mut self, task: Task, pointer: u64) {
        let has_block = |call: &OpenCall| call.block().is_some_and(|it| it.extent.start == pointer);
        (self.0).retain(|call| call.task.tid != task.tid || !has_block(call));
    }

    /// Ends the innermost call of this thread that was waiting for `until`.
    pub fn end(
        &mut self,
        (tid, until): (u32, Until),
        guest: &ReleaseInspector,
        memory: &dyn TaggedMemory,
    ) -> Option<OpenCall> {
        let index = (self.0.iter()).rposition(|it| (it.task.tid, it.until) == (tid, until))?;
        let mut call = self.0.remove(index);
        call.settle(guest, memory);
        let freed = call.frees_for_others.iter();
        for page in freed.filter(|&&page| is_page_wiped(page, memory)) {
            let outer = self.0.iter_mut().filter(|it| it.task == call.task);
            (outer.filter_map(|it| it.pages.get_mut(page))).for_each(|entry| entry.1 = true);
        }
        Some(call)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The allocator's link is in the first two bytes.
    fn wiped(before: &[u8], after: &[u8], is_known_to_wipe: bool) -> bool {
        let (parts, link) = ([FreedPart::tainted(64, before)], 64..66);
        is_wiped(&parts, |_| Some(after.to_vec()), &[link], is_known_to_wipe)
    }

    #[test]
    fn a_block_is_wiped_if_all_but_its_links_has_been_filled() {
        assert!(wiped(b"secret", b"LL\0\0\0\0", false));
        assert!(wiped(b"se\0\0\0\0", b"LLkkkk", false));
        assert!(!wiped(b"secret", b"LLcret", false));
        assert!(!wiped(b"secret", b"LL\0\0et", true));
    }

    #[test]
    fn a_secret_that_only_the_links_overwrite_was_not_wiped() {
        assert!(!wiped(b"se\0\0\0\0", b"LL\0\0\0\0", false));
        assert!(!wiped(b"se", b"LL", false));
        assert!(wiped(b"se", b"LL", true));
    }

    #[test]
    fn a_pool_gives_back_what_it_has_not_wiped() {
        let left = |after: &[u8; 6], tags: [u8; 6]| {
            let mut part = FreedPart::tainted(64, b"secret");
            drop_wiped_bytes(&mut part, (after.to_vec(), &tags), &(64..66));
            part.bytes
        };
        assert_eq!(left(b"LLcret", [0, 0, 1, 1, 1, 1]), b"secret");
        assert_eq!(left(b"LL\0\0et", [0, 0, 0, 0, 1, 1]), b"\0\0\0\0et");
    }

    #[test]
    fn a_block_that_has_been_unmapped_was_not_wiped() {
        let parts = [FreedPart::tainted(64, b"secret")];
        assert!(!is_wiped(&parts, |_| None, &[], true));
    }
}
