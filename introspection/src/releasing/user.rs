//! The memory of the running process, and the system call that it is making.

use std::ops::Range;

use super::ReleaseInspector;
use crate::allocators::pools::{self, PoolEvent};
use crate::allocators::{self, HeapBlock};
use crate::linux::page::PageUse;
use crate::linux::sched::SAVED_REGISTERS;
use crate::machine::PAGE_SIZE;
use crate::paging::{AddressSpace, Entry};
use crate::{CpuState, PhysAddr, VirtAddr};

/// A walk makes at most this many look-ups, which is enough for 16 GiB of pages.
const MAX_STEPS: usize = 1 << 22;
/// `UIO_MAXIOV`. The kernel refuses a longer array.
const MAX_VECTORS: u64 = 1024;
/// The name of the hidden file behind memory that is mapped with `MAP_SHARED | MAP_ANONYMOUS`.
const SHARED_ANONYMOUS_PATH: &str = "/dev/zero";

/// What keeps the contents of a page that a process maps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    /// Only mappings do. This includes the private copy of a file's page.
    Anonymous,
    /// Only mappings do, and they are `MAP_SHARED`.
    SharedAnonymous,
    /// A file, a memfd or a segment of shared memory does, even while nothing maps it.
    File,
}

/// What a walk over a range of a process's addresses could not show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UserRange {
    pub has_swapped_pages: bool,
    pub is_cut_short: bool,
}

/// What a call of `unmap_vmas` is about to remove.
pub struct Unmapping {
    /// The address of the first mapping's `struct vm_area_struct`.
    pub first: u64,
    pub range: Range<u64>,
    /// The maple tree that has the other mappings.
    pub(super) tree: VirtAddr,
}

impl<'a> ReleaseInspector<'a> {
    /// Reads the arguments of `unmap_vmas`, in whichever form this kernel passes them.
    pub fn unmapping(&self) -> Option<Unmapping> {
        let (guest, arguments) = (&self.guest, self.arguments());
        let position = |pattern| guest.kernel.optional_parameter(pattern);
        let argument = |pattern| Some(VirtAddr(*arguments.get(position(pattern)?)?));
        if let Some(at) = position("unmap_vmas(vm_area_struct)") {
            let &[first, start, end] = arguments.get(at..)?.first_chunk()?;
            let tree = argument("unmap_vmas(maple_tree)")
                .or_else(|| guest.pointer(argument("unmap_vmas(ma_state)")?, "ma_state.tree"))?;
            let range = start..end;
            return Some(Unmapping { first, range, tree });
        }
        let pattern = "unmap_vmas(unmap_desc)";
        let request = guest.kernel.needed(pattern, argument(pattern))?;
        let get = |path| guest.get(request, path);
        Some(Unmapping {
            first: get("unmap_desc.first")?,
            range: get("unmap_desc.vma_start")?..get("unmap_desc.vma_end")?,
            tree: guest.pointer(guest.pointer(request, "unmap_desc.mas")?, "ma_state.tree")?,
        })
    }

    /// Reads the start and size of each range in an array of `struct iovec` in the process.
    pub fn io_vectors(&self, array: u64, count: u64) -> Option<Vec<[u64; 2]>> {
        let word = |index: u64| self.space().word(VirtAddr(array) + 8 * index);
        let vectors =
            (0..count.min(MAX_VECTORS)).map(|it| Some([word(2 * it)?, word(2 * it + 1)?]));
        vectors.collect()
    }

    /// The block that the process passes to `free` or `realloc`, or has got from `realloc`.
    pub fn heap_block(&self, pointer: u64) -> Option<HeapBlock> {
        allocators::block_in_use(&self.space(), VirtAddr(pointer))
    }

    /// The blocks that a pool is about to free, or `None` if they cannot be read.
    pub fn pool_blocks(&self, event: PoolEvent) -> Option<Vec<HeapBlock>> {
        (!self.cpu.is_32_bit).then(|| pools::blocks_of(&self.space(), &self.cpu, event))?
    }

    /// At [`PoolEvent::GoSweepBegins`], the address of the span that is swept, and its memory.
    pub fn swept_span(&self) -> Option<(u64, Range<u64>)> {
        let span = self
            .space()
            .word(VirtAddr(self.cpu.registers[CpuState::RAX]))?;
        Some((span, pools::go_span_extent(&self.space(), VirtAddr(span))?))
    }

    /// The objects that are allocated in one of Go's spans, in order of address.
    pub fn objects_in_span(&self, span: u64) -> Option<Vec<HeapBlock>> {
        pools::go_objects(&self.space(), VirtAddr(span))
    }

    /// Tells whether [`Self::heap_block`] finds a block, all of it can be seen, and `test` passes each
    /// part that lies in RAM.
    pub fn is_whole_heap_block(
        &self,
        pointer: u64,
        test: impl Fn(PhysAddr, usize) -> bool,
    ) -> bool {
        let (space, mut passes) = (self.space().near(VirtAddr(pointer)), true);
        allocators::block_in_use(&space, VirtAddr(pointer)).is_some_and(|block| {
            let visit = |_, start, size| passes = passes && test(start, size);
            walk(&space, block.extent, visit) == UserRange::default() && passes
        })
    }

    /// Shows `visit` each part of a range that lies within one page of RAM, with its size.
    pub fn walk(
        &self,
        range: Range<u64>,
        visit: impl FnMut(VirtAddr, PhysAddr, usize),
    ) -> UserRange {
        walk(&self.space(), range, visit)
    }

    /// A page that cannot be read counts as anonymous, since a release must not be overlooked.
    pub fn backing(&self, page: PhysAddr) -> Backing {
        let guest = &self.guest;
        let usage = guest.folio(page).and_then(|folio| guest.page_use(folio));
        let Some(PageUse::Cache(mapping)) = usage else {
            return Backing::Anonymous;
        };
        let inode = guest.mapping_inode(mapping);
        match inode.and_then(|inode| guest.inode_path(inode)).as_deref() {
            Some(SHARED_ANONYMOUS_PATH) => Backing::SharedAnonymous,
            _ => Backing::File,
        }
    }

    /// Whether the page is the kernel's private copy of a page of a mapped file.
    pub fn is_copy_of_file(&self, page: PhysAddr) -> Option<bool> {
        self.guest.is_copy_of_file(self.guest.folio(page)?)
    }

    /// Whether more than one page table points at this page.
    pub fn is_shared(&self, page: PhysAddr) -> Option<bool> {
        Some(self.guest.page_mappings(self.guest.folio(page)?, page)? > 1)
    }

    /// Whether `vma` is the address of one of the running process's mappings.
    pub fn is_own_mapping(&self, vma: u64) -> bool {
        let guest = &self.guest;
        let own = (guest.current()).and_then(|task| guest.pointer(task, "task_struct.mm"));
        own.is_some() && own == guest.pointer(VirtAddr(vma), "vm_area_struct.vm_mm")
    }

    /// Whether the running task has an address space. One that is exiting has lost it.
    pub fn has_memory(&self) -> bool {
        (self.guest.current()).is_some_and(|task| self.guest.mm(task).is_some())
    }

    /// The number of the system call under way, and the CPU as the process left it for that call.
    pub fn system_call(&self) -> Option<(u64, CpuState)> {
        let guest = &self.guest;
        let saved = guest.user_registers(guest.current()?)?;
        let mut cpu = CpuState {
            rip: guest.get(saved, "pt_regs.ip")?,
            privilege: 3,
            is_32_bit: guest.saved_32_bit_code(saved),
            ..self.cpu
        };
        for (register, path) in cpu.registers.iter_mut().zip(SAVED_REGISTERS) {
            *register = guest.get(saved, path)?;
        }
        Some((guest.get(saved, "pt_regs.orig_ax")?, cpu))
    }

    /// Whether the running process has moved its program break, as glibc's allocator does.
    pub fn has_moved_break(&self) -> Option<bool> {
        let mm = self.guest.mm(self.guest.current()?)?;
        Some(mm.user_address("mm_struct.brk")? != mm.user_address("mm_struct.start_brk")?)
    }
}

fn walk(
    space: &AddressSpace,
    range: Range<u64>,
    mut visit: impl FnMut(VirtAddr, PhysAddr, usize),
) -> UserRange {
    let (mut found, mut at) = (UserRange::default(), range.start);
    for _ in 0..MAX_STEPS {
        if at >= range.end {
            return found;
        }
        let entry = space.look_up(VirtAddr(at));
        let step = entry.err().unwrap_or(PAGE_SIZE);
        let next = (at | (step - 1)).saturating_add(1).min(range.end);
        match entry {
            Ok(Entry::Page { start, size }) => {
                visit(
                    VirtAddr(at),
                    start + (at & (size - 1)),
                    (next - at) as usize,
                );
            }
            Ok(_) => found.has_swapped_pages = true,
            Err(_) => {}
        }
        at = next;
    }
    found.is_cut_short = true;
    found
}
