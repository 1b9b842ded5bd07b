//! Handles the system calls with which a process gives pages back.
//!
//! A page of a file is not given back when it is unmapped, because the file still has it. For
//! shared memory, see also `segments`.

use std::ops::Range;

use linger_introspection::{Backing, CpuState, PhysAddr};
use linger_records::{Region, ReleaseKind};

use super::ledger::{Ledger, Stop, UNREADABLE};
use super::open_calls::{Outcome, Until};
use crate::scene::PAGE;

/// The number of `brk` for 64-bit and for 32-bit code. Neither number has another meaning that
/// unmaps memory.
const BRK_CALLS: [u64; 2] = [12, 45];

const MADV_DONTNEED: u32 = 4;
const MADV_FREE: u32 = 8;
const MADV_REMOVE: u32 = 9;
const MADV_DONTNEED_LOCKED: u32 = 24;
const MADV_GUARD_INSTALL: u32 = 102;

/// The kernel is about to unmap a range, which starts in the mapping `vma`. It does so for `munmap`,
/// `brk`, `mremap`, `shmdt` and an `mmap` over other memory.
pub fn unmapping(vma: u64, range: Range<u64>, ledger: &mut Ledger, stop: &mut Stop) {
    let call = stop.guest.system_call();
    let Some((number, caller)) = call.filter(|_| stop.guest.is_own_mapping(vma)) else {
        return stop.lose(ReleaseKind::Munmap, UNREADABLE);
    };
    let kind = match BRK_CALLS.contains(&number) {
        true => ReleaseKind::Brk,
        false => ReleaseKind::Munmap,
    };
    let is_given_back = |stop: &Stop, page| match stop.guest.backing(page) {
        Backing::Anonymous => true,
        // The kernel frees such a page only with the rest, but nobody can wipe it any more.
        Backing::SharedAnonymous => stop.guest.strands(page, &range) != Some(false),
        Backing::File => false,
    };
    begin(kind, (range.clone(), is_given_back), &caller, ledger, stop);
}

/// The kinds of page that a piece of advice gives back, if it gives back any.
fn given_back_by(advice: u64) -> Option<&'static [Backing]> {
    match advice as u32 {
        MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_FREE | MADV_GUARD_INSTALL => {
            Some(&[Backing::Anonymous])
        }
        MADV_REMOVE => Some(&[Backing::SharedAnonymous, Backing::File]),
        _ => None,
    }
}

/// The process has called `process_madvise`. If a kernel takes advice that gives pages back at all,
/// it does so only for the caller's own memory. Otherwise the call fails, and nothing counts.
pub fn advising_ranges([array, count, advice]: [u64; 3], ledger: &mut Ledger, stop: &mut Stop) {
    if given_back_by(advice).is_none() {
        return;
    }
    let Some(ranges) = stop.guest.io_vectors(array, count) else {
        return stop.lose(ReleaseKind::Madvise, UNREADABLE);
    };
    for [start, size] in ranges {
        advising([start, size, advice], ledger, stop);
    }
}

/// The process has called `madvise`.
pub fn advising([start, size, advice]: [u64; 3], ledger: &mut Ledger, stop: &mut Stop) {
    let Some(backings) = given_back_by(advice) else {
        return;
    };
    // The kernel refuses a range that wraps around.
    let Some(end) = (start.checked_add(size)).and_then(|end| end.checked_next_multiple_of(PAGE))
    else {
        return;
    };
    let range = start..end.min(1 << 63);
    let is_given_back = |stop: &Stop, page| backings.contains(&stop.guest.backing(page));
    match stop.guest.system_call() {
        Some((_, caller)) => begin(
            ReleaseKind::Madvise,
            (range, is_given_back),
            &caller,
            ledger,
            stop,
        ),
        None => stop.lose(ReleaseKind::Madvise, UNREADABLE),
    }
}

/// `caller` is the process at its system call, which is where the release's stack starts.
fn begin(
    kind: ReleaseKind,
    (range, is_given_back): (Range<u64>, impl Fn(&Stop, PhysAddr) -> bool),
    caller: &CpuState,
    ledger: &mut Ledger,
    stop: &mut Stop,
) {
    let Some(task) = stop.guest.task() else {
        return stop.lose(kind, UNREADABLE);
    };
    if let Some(captured) = ledger.capture_user((kind, task), range, is_given_back, stop) {
        let context = stop.scene.journal.context_with(&stop.scene.cpu, caller);
        let holder = stop.process_holder(task, (kind == ReleaseKind::Brk).then_some(Region::Heap));
        let outcome = match kind {
            ReleaseKind::Madvise => Outcome::Advice,
            _ => Outcome::Unmapped,
        };
        let end = Some((Until::SystemCallEnds, outcome));
        ledger.begin(captured, (context, holder), end, stop);
    }
}
