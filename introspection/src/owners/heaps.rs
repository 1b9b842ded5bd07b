//! Describes a byte of a process by the allocator's block that holds it.

use linger_records::{Owner, Region, State};

use super::{Finding, Survey};
use crate::VirtAddr;
use crate::allocators::pools::ProcessPools;
use crate::allocators::{Block, DataSegment, Heap, Lookup, ProcessMap};
use crate::linux::vma::{Mm, Vma, VmaKind};

/// The paths of the C libraries that linger understands contain these.
const C_LIBRARIES: [&str; 2] = ["/libc.so", "/ld-musl-"];

/// All the allocators of one process.
pub(super) struct Heaps<'a> {
    malloc: Option<Heap<'a>>,
    pools: ProcessPools<'a>,
    /// Whether the program has a `malloc` of its own, which may hand out a static array.
    has_unknown_malloc: bool,
}

impl<'a> Survey<'a> {
    pub(super) fn heaps(&self, pid: u32, mm: Mm<'a>) -> Heaps<'a> {
        let data = mm.vmas().filter(Vma::is_writable).filter_map(|vma| {
            let path = self.file_path(vma.file?);
            let zeros = mm.vma_at(vma.extent.end).filter(|it| it.file.is_none());
            Some(DataSegment {
                path,
                is_of_program: vma.file == mm.executable(),
                variables: vma.extent.start..zeros.map_or(vma.extent.end, |it| it.extent.end),
                extent: vma.extent,
            })
        });
        let [start, end] = ["mm_struct.start_brk", "mm_struct.brk"]
            .map(|it| mm.user_address(it).unwrap_or_default());
        let map = ProcessMap {
            data: data.collect(),
            brk: start..end,
        };
        let (malloc, history) = (
            Heap::find(mm.space, &map),
            self.histories.and_then(|it| it.get(&pid)),
        );
        let mut pools = history.map_or_else(ProcessPools::default, |it| {
            ProcessPools::find(mm.space, &map, it)
        });
        let paths = map.data.iter().filter_map(|it| it.path.as_deref());
        let has_c_library = { paths }.any(|path| C_LIBRARIES.iter().any(|it| path.contains(it)));
        // A C library that has not moved the break has not allocated anything yet.
        pools.may_have_more |= malloc.is_none() && !(has_c_library && map.brk.is_empty());
        Heaps {
            malloc,
            pools,
            has_unknown_malloc: history
                .is_some_and(|it| it.allocators.unknown && !it.allocators.frees_unseen),
        }
    }
}

impl Heaps<'_> {
    /// `otherwise` describes the mapping, and holds up to the next block.
    pub fn describe(
        &self,
        address: VirtAddr,
        (vma, kind): (&Vma, VmaKind),
        in_thread_stack: impl FnOnce() -> Option<Finding>,
        mut otherwise: Finding,
    ) -> Finding {
        let (mut blocks, mut room) = (Vec::new(), u64::MAX);
        let mut note = |lookup| match lookup {
            Lookup::Inside(block) => blocks.push(block),
            Lookup::Outside { next } => room = next.map_or(room, |next| room.min(next - address)),
        };
        let pools = self.pools.all(kind == VmaKind::Anonymous);
        pools.for_each(|pools| note(pools.block_at(address)));
        let malloc = self.malloc.as_ref();
        note(malloc.map_or(Lookup::NOWHERE, |it| it.arena_block_at(address)));
        match kind {
            VmaKind::Anonymous if malloc.is_some_and(|it| it.is_in_mapped_arena(address)) => {
                otherwise = Finding::new(Owner::Process, Region::Heap, State::Unknown, u64::MAX);
            }
            VmaKind::Anonymous if let Some(finding) = in_thread_stack() => otherwise = finding,
            VmaKind::Anonymous => {
                note(malloc.map_or(Lookup::NOWHERE, |it| {
                    it.mmapped_block_at(&vma.extent, address)
                }));
                if self.pools.may_have_more {
                    otherwise.holder.state = Some(State::Unknown);
                }
            }
            VmaKind::Bss if self.has_unknown_malloc => {
                otherwise.holder.state = Some(State::Unknown)
            }
            _ => {}
        }
        // A pool's block is not in use once the memory that the pool had is freed.
        let freed = blocks.iter().find(|it| it.kind.state == State::Freed);
        let room = blocks
            .iter()
            .fold(room, |room, it| room.min(it.extent.end - address));
        (freed.or(blocks.first()))
            .map_or(otherwise, |block| in_block(block, address))
            .at_most(room)
    }
}

fn in_block(block: &Block, address: VirtAddr) -> Finding {
    let (kind, pointer, end) = (block.kind, block.pointer, block.extent.end);
    let mut finding = Finding::new(Owner::Process, Region::Heap, kind.state, end - address).note(
        format!("{} of {} bytes at {pointer:?}", kind.name, end - pointer),
    );
    finding.block_offset = Some(address - block.extent.start);
    finding
}
