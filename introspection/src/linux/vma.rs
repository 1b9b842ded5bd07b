//! Reads a process's memory mappings (VMAs).

use std::ops::Range;

use super::{Guest, kernel_pointer};
use crate::VirtAddr;
use crate::machine::PAGE_SIZE;
use crate::paging::AddressSpace;

const VM_READ: u64 = 1;
const VM_WRITE: u64 = 2;
const VM_EXEC: u64 = 4;
const VM_SHARED: u64 = 8;
const VM_PROTECTION_KEY: u64 = 0xf << 32;
/// This allows for the default `vm.max_map_count` of mappings, each with a gap beside it.
const MAX_SLOTS: usize = 2 * 65530;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vma {
    pub extent: Range<VirtAddr>,
    pub file: Option<VirtAddr>,
    /// Where `extent.start` lies in the file.
    pub offset: u64,
    /// The same for the mapping's anonymous pages, in terms of their `folio.index`.
    pub anonymous_offset: u64,
    flags: u64,
    operations: VirtAddr,
}

impl Vma {
    pub fn is_readable(&self) -> bool {
        self.flags & VM_READ != 0
    }

    pub fn is_writable(&self) -> bool {
        self.flags & VM_WRITE != 0
    }

    pub fn is_executable(&self) -> bool {
        self.flags & VM_EXEC != 0
    }

    pub fn is_shared(&self) -> bool {
        self.flags & VM_SHARED != 0
    }

    /// The inverse of [`Self::offset_of`], if the mapping covers that offset.
    pub fn address_of(&self, offset: u64) -> Option<VirtAddr> {
        let distance = offset.checked_sub(self.offset)?;
        (distance < self.extent.end - self.extent.start).then(|| self.extent.start + distance)
    }

    pub fn offset_of(&self, address: VirtAddr) -> u64 {
        self.offset.wrapping_add(address - self.extent.start)
    }
}

/// The purpose of a mapping, as far as the kernel knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VmaKind {
    File,
    /// A shred's pool: memory from `memfd_secret` that has a protection key or is `PROT_NONE`.
    Pool,
    /// The program's zero-filled data, past the end of its file.
    Bss,
    Break,
    MainStack,
    Anonymous,
}

/// A `struct mm_struct`.
#[derive(Clone, Copy)]
pub struct Mm<'a> {
    guest: Guest<'a>,
    address: VirtAddr,
    pub space: AddressSpace<'a>,
}

impl<'a> Guest<'a> {
    /// Reads a `struct vm_area_struct`.
    pub fn vma(&self, vma: VirtAddr) -> Option<Vma> {
        let get = |path| self.get(vma, path);
        let first_page = get("vm_area_struct.vm_pgoff")?;
        let first_anonymous = match self.kernel.has_field("vm_area_struct.__vm_anon_pgoff_lo") {
            true => {
                get("vm_area_struct.__vm_anon_pgoff_hi")? << 32
                    | get("vm_area_struct.__vm_anon_pgoff_lo")?
            }
            false => first_page,
        };
        Some(Vma {
            extent: VirtAddr(get("vm_area_struct.vm_start")?)
                ..VirtAddr(get("vm_area_struct.vm_end")?),
            file: kernel_pointer(get("vm_area_struct.vm_file")?),
            offset: first_page.wrapping_mul(PAGE_SIZE),
            anonymous_offset: first_anonymous.wrapping_mul(PAGE_SIZE),
            flags: get("vm_area_struct.vm_flags")?,
            operations: VirtAddr(get("vm_area_struct.vm_ops")?),
        })
    }

    /// The `address_space` behind a mapping of a file that is on no disk, such as shared memory.
    pub fn memory_file_of(&self, vma: &Vma) -> Option<VirtAddr> {
        let mapping = self.pointer(vma.file?, "file.f_mapping")?;
        self.mapping_inode(mapping)?;
        (!self.is_on_disk(mapping)).then_some(mapping)
    }

    /// A task's address space. Kernel threads and exited tasks have none.
    pub fn mm(&self, task: VirtAddr) -> Option<Mm<'a>> {
        let address = self.pointer(task, "task_struct.mm")?;
        let root = self.physical(self.pointer(address, "mm_struct.pgd")?)?;
        let mut space = self.address_space(root.page());
        // Only a 32-bit program has its stack this low.
        if (1..1 << 32).contains(&self.get(address, "mm_struct.start_stack").unwrap_or(0)) {
            space.pointer_size = 4;
        }
        Some(Mm {
            guest: *self,
            address,
            space,
        })
    }
}

impl Mm<'_> {
    /// Reads a member that holds a user address, such as `mm_struct.brk`.
    pub fn user_address(&self, path: &'static str) -> Option<VirtAddr> {
        self.guest.get(self.address, path).map(VirtAddr)
    }

    pub fn executable(&self) -> Option<VirtAddr> {
        self.guest.pointer(self.address, "mm_struct.exe_file")
    }

    fn slot(&self, address: VirtAddr) -> Option<(Option<Vma>, u64)> {
        let tree = self.guest.member(self.address, "mm_struct.mm_mt")?;
        let (entry, last) = self.guest.maple_load(tree, address.0)?;
        let vma = kernel_pointer(entry).and_then(|vma| self.read_vma(vma));
        Some((vma.filter(|vma| vma.extent.contains(&address)), last))
    }

    fn read_vma(&self, vma: VirtAddr) -> Option<Vma> {
        (self.guest.get(vma, "vm_area_struct.vm_mm")? == self.address.0).then_some(())?;
        self.guest.vma(vma)
    }

    pub fn vma_at(&self, address: VirtAddr) -> Option<Vma> {
        self.slot(address)?.0
    }

    /// The mappings in order of address, up to the first part of the tree that cannot be read.
    pub fn vmas(&self) -> impl Iterator<Item = Vma> {
        let mut next = Some(0);
        let slots = std::iter::from_fn(move || {
            let (vma, last) = self.slot(VirtAddr(next?))?;
            next = last.checked_add(1);
            Some(vma)
        });
        slots.take(MAX_SLOTS).flatten()
    }

    /// Whether an inaccessible mapping lies just below this one, as it does below a thread's stack.
    pub fn has_guard(&self, vma: &Vma) -> bool {
        let below = self.vma_at(vma.extent.start - 1);
        below.is_some_and(|below| below.file.is_none() && !below.is_writable())
    }

    /// The part of a mapping that is the stack of the thread with this control block, if any is.
    ///
    /// libc puts the block in the stack's last page. Some kernels merge a stack with the mapping
    /// above it, and then only the guard shows that the mapping starts with a stack.
    pub fn thread_stack(&self, vma: &Vma, control_block: VirtAddr) -> Option<Range<VirtAddr>> {
        let end = control_block.page() + PAGE_SIZE;
        let fits = vma.extent.contains(&control_block);
        (fits && (end == vma.extent.end || self.has_guard(vma))).then_some(vma.extent.start..end)
    }

    /// Classifies the page at `address`. The address matters because the kernel may merge the bss
    /// and the `brk` heap into one mapping.
    pub fn kind(&self, vma: &Vma, address: VirtAddr) -> Option<VmaKind> {
        let is_open =
            vma.flags & VM_PROTECTION_KEY == 0 && vma.flags & (VM_READ | VM_WRITE | VM_EXEC) != 0;
        if !is_open
            && self.guest.kernel.optional_address("secretmem_vm_ops") == Some(vma.operations)
        {
            return Some(VmaKind::Pool);
        } else if vma.file.is_some() {
            return Some(VmaKind::File);
        }
        let start_brk = self.user_address("mm_struct.start_brk")?;
        let last_of_data = self.user_address("mm_struct.end_data")? - 1;
        let stack = self.user_address("mm_struct.start_stack")?;
        let brk = start_brk.page()..self.user_address("mm_struct.brk")?;
        Some(if brk.contains(&address.page()) {
            VmaKind::Break
        } else if vma.extent.contains(&stack) {
            VmaKind::MainStack
        } else if vma.extent.start == last_of_data.page() + PAGE_SIZE {
            VmaKind::Bss
        } else {
            VmaKind::Anonymous
        })
    }
}
