//! Handles shared memory: anonymous, a memfd, or a POSIX or System V segment.
//!
//! Its pages outlive any one mapping. They are given back by the system call that takes them out of
//! the segment, which may be the last `munmap`, `shmdt` or `close`, or an `ftruncate`.

use linger_introspection::{CpuState, PhysAddr, Segment, Unmapping, VirtAddr};
use linger_records::{Region, ReleaseKind};
use rustc_hash::FxHashMap;

use super::ledger::{Ledger, Stop};
use super::open_calls::{Outcome, Until};
use crate::event::RamPart;
use crate::scene::by_page;

/// These are `madvise` and `process_madvise`.
const MADVISE_CALLS: [u64; 2] = [28, 440];
/// These are `execve` and `execveat`. What they free is the kernel's release, as at an exit.
const EXEC_CALLS: [u64; 2] = [59, 322];

/// The segments that have been mapped. A file in memory that nobody has mapped is only a file.
#[derive(Default)]
pub struct Segments {
    /// Each has the address of its offset 0 in its last mapping. A later segment at the same address
    /// replaces an entry, so the guest's RAM bounds their number.
    unmapped: FxHashMap<VirtAddr, (Segment, u64)>,
}

impl Segments {
    /// The kernel is about to remove some mappings, perhaps because their process exits.
    pub fn unmapping(&mut self, unmapping: &Unmapping, stop: &Stop) {
        for (segment, base) in stop.guest.unmapped_segments(unmapping) {
            self.unmapped.insert(segment.address, (segment, base));
        }
    }

    /// The kernel is about to take the folio at `head` out of its file.
    pub fn removing(&self, head: u64, ledger: &mut Ledger, stop: &mut Stop) -> Option<()> {
        let folio = stop.guest.segment_folio(head)?;
        let earlier = self.unmapped.get(&folio.segment.address);
        let earlier = earlier.filter(|it| it.0 == folio.segment).map(|it| it.1);
        let base = stop.guest.mapped_base(folio.segment).or(earlier)?;
        let task = stop.guest.task().filter(|_| stop.guest.has_memory())?;
        let (number, caller) = stop.guest.system_call()?;
        let kind = match number {
            _ if EXEC_CALLS.contains(&number) => return None,
            _ if MADVISE_CALLS.contains(&number) => ReleaseKind::Madvise,
            _ => ReleaseKind::Munmap,
        };
        let (start, address) = (folio.memory.start, base.wrapping_add(folio.offset));
        let parts = by_page(start, folio.memory.end - start).map(|(physical, size)| RamPart {
            vaddr: VirtAddr(address.wrapping_add(physical - start)),
            physical: PhysAddr(physical),
            size,
        });
        // The kernel closes a file on its way back to the process, after the system call has ended.
        let until = Until::Return {
            address: caller.rip,
            stack_pointer: caller.registers[CpuState::RSP],
        };
        let captured = ledger.capture_more((kind, task), parts, until, stop)?;
        let context = stop.scene.journal.context_with(&stop.scene.cpu, &caller);
        let holder = stop.process_holder(task, Some(Region::Data));
        let end = Some((until, Outcome::Unmapped));
        ledger.begin(captured, (context, holder), end, stop);
        Some(())
    }
}
