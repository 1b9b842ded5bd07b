//! Describes the memory of a process that runs a JVM.

use linger_records::{Owner, Region, State};

use super::{Finding, Survey};
use crate::VirtAddr;
use crate::hotspot::{JavaHeap, Tables};
use crate::linux::vma::Mm;

const MAX_LIBRARY_BYTES: u64 = 1 << 29;

impl<'a> Survey<'a> {
    /// The process's Java heap, or `None` if the process has not loaded HotSpot.
    pub(super) fn java_heap(&self, mm: Mm<'a>) -> Option<JavaHeap<'a>> {
        let is_libjvm = |&file: &VirtAddr| {
            self.file_path(file)
                .is_some_and(|path| path.ends_with("/libjvm.so"))
        };
        let mut starts = mm.vmas().filter(|vma| vma.offset == 0);
        let (base, file) =
            starts.find_map(|vma| Some((vma.extent.start, vma.file.filter(is_libjvm)?)))?;
        let inode = self.guest.file_inode(file)?;
        let library = self.files(MAX_LIBRARY_BYTES)?.read_inode(inode)?;
        JavaHeap::new(Tables::read(mm.space, base, &library)?)
    }
}

/// Describes `address`, which must be within the heap's extent.
pub(super) fn in_java_heap(heap: &JavaHeap, address: VirtAddr) -> Finding {
    let Some(space) = heap.space_at(address) else {
        return Finding::new(Owner::Process, Region::JavaHeap, State::Unknown, u64::MAX);
    };
    let until = |end: VirtAddr, state, remark: &str| {
        Finding::new(Owner::Process, space.region.clone(), state, end - address)
            .note(format!("{remark} {}", space.name))
    };
    let next_buffer = heap.next_unused_buffer(address);
    match next_buffer {
        _ if heap.is_collecting() => until(space.extent.end, State::Unknown, "while collecting"),
        _ if address >= space.top => until(space.extent.end, State::Freed, "above the top of"),
        Some(buffer) if buffer.contains(&address) => until(
            buffer.end,
            State::Reused,
            "where a thread has yet to allocate in",
        ),
        _ => until(space.top, State::Live, "below the top of")
            .at_most(next_buffer.map_or(u64::MAX, |it| it.start - address)),
    }
}

/// Renames a JVM's `malloc` heap and anonymous memory to `native`, so that users do not mistake
/// them for the Java heap.
pub(super) fn as_native(mut finding: Finding) -> Finding {
    if let Some(Region::Heap | Region::Anon) = finding.holder.region {
        finding.holder.region = Some(Region::Native);
    }
    finding
}
