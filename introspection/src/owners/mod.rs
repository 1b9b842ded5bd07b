//! Finds the holder of each byte of a stopped machine.
//!
//! A search starts at the byte's `struct page`. A page that processes map is described by their
//! mappings and allocators (`process`, `heaps`, `stack`, `shared`, `java`). A kernel page is described by the object
//! that uses it (`claims`), or else by the allocator that it came from (`kernel`). `disk` covers the
//! root disk and swap. `history` compares the result with the `tenancy` that was recorded when the
//! byte was written.

mod claims;
mod disk;
mod heaps;
mod history;
mod holdings;
mod java;
mod kernel;
mod process;
mod registers;
mod relocation;
mod shared;
mod stack;
mod tenancy;

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use linger_records::{Holder, Owner, Region, State};
use rustc_hash::FxHashMap;

pub use history::LastWrite;
pub use holdings::UserPage;
pub use registers::RegisterBank;
pub use relocation::{CopyCause, PageCopy};
pub use tenancy::{Tenancies, Tenancy};

use crate::allocators::pools::HeapHistories;
use crate::ext4::BlockMap;
use crate::linux::Guest;
use crate::linux::fs::{CachedDisk, Filesystem};
use crate::linux::page::{Folio, PageUse};
use crate::linux::slab::Slab;
use crate::linux::swap::SwapSlot;
use crate::machine::PAGE_SIZE;
use crate::symbols::Symbols;
use crate::writers::Files;
use crate::{CpuState, Disk, Kernel, PhysAddr, PhysicalMemory, Task, VirtAddr};

/// A range that is cut into pieces, in order and without gaps. Each piece has one holder, or one
/// for each process that shares it. A holder's `vaddr`, and any offset in its `detail`, refer to
/// the piece's first byte.
pub type Pieces = Vec<(Range<u64>, Vec<Holder>)>;

/// A holder of some byte, together with how far that holder's memory extends.
#[derive(Clone)]
struct Finding {
    holder: Holder,
    /// The number of bytes, from that byte on, that have the same holder.
    length: u64,
    /// If the byte is in a heap block, its distance from the start of that block.
    block_offset: Option<u64>,
    /// If the byte is in a pipe's buffer, the number of that pipe's inode.
    pipe_inode: Option<u64>,
}

impl Finding {
    fn new(owner: Owner, region: Region, state: State, length: u64) -> Self {
        let holder = Holder {
            owner: Some(owner),
            region: Some(region),
            state: Some(state),
            ..Holder::default()
        };
        Self {
            holder,
            length,
            block_offset: None,
            pipe_inode: None,
        }
    }

    fn unknown(length: u64) -> Self {
        let mut finding = Self::new(Owner::Unknown, Region::Free, State::Unknown, length);
        finding.holder.region = None;
        finding
    }

    fn at(mut self, address: VirtAddr) -> Self {
        self.holder.vaddr = Some(address.0);
        self
    }

    fn task(mut self, task: Task) -> Self {
        self.holder.pid = Some(task.pid);
        self.holder.process = Some(task.name.to_string());
        self
    }

    fn of_cpu(mut self, cpu: Option<u8>) -> Self {
        self.holder.cpu = cpu;
        self
    }

    fn path(mut self, path: Option<String>) -> Self {
        self.holder.path = path;
        self
    }

    /// Adds a remark to the holder's `detail`.
    fn note(mut self, remark: impl Into<String>) -> Self {
        self.holder.detail = Some(match self.holder.detail.take() {
            Some(detail) => format!("{detail}; {}", remark.into()),
            None => remark.into(),
        });
        self
    }

    fn in_strings(mut self, strings: linger_records::ProcessStrings) -> Self {
        self.holder.process_strings = Some(strings);
        self.note(strings.name())
    }

    fn note_if(self, condition: bool, remark: &str) -> Self {
        if condition { self.note(remark) } else { self }
    }

    fn at_most(mut self, length: u64) -> Self {
        self.length = self.length.min(length);
        self
    }
}

fn rest_of_page(address: u64) -> u64 {
    PAGE_SIZE - address % PAGE_SIZE
}

/// Cuts `range` into pieces by calling `find` at the start of each. Neighbouring pieces with the
/// same holders, such as the pages of one mapping, are joined.
fn cut(range: Range<u64>, mut find: impl FnMut(u64) -> Vec<Finding>) -> Pieces {
    let mut pieces = Pieces::new();
    let mut start = range.start;
    while start < range.end {
        let mut findings = find(start);
        if findings.is_empty() {
            findings.push(Finding::unknown(rest_of_page(start)));
        }
        let lengths = findings.iter().map(|finding| finding.length.max(1));
        let end = start + lengths.fold(range.end - start, u64::min);
        let holders: Vec<_> = findings.into_iter().map(|finding| finding.holder).collect();
        match pieces.last_mut() {
            Some((last, before)) if continues(before, start - last.start, &holders) => {
                last.end = end;
            }
            _ => pieces.push((start..end, holders)),
        }
        start = end;
    }
    pieces
}

fn continues(before: &[Holder], distance: u64, after: &[Holder]) -> bool {
    let moved = |holder: &Holder| Holder {
        vaddr: holder.vaddr.map(|vaddr| vaddr.wrapping_add(distance)),
        ..holder.clone()
    };
    before.len() == after.len() && before.iter().zip(after).all(|(b, a)| moved(b) == *a)
}

/// Answers questions about who holds memory. It caches what it reads, so the machine must stay
/// stopped for as long as the survey exists.
pub struct Survey<'a> {
    /// The view from the running CPU.
    guest: Guest<'a>,
    cpus: Vec<CpuState>,
    root_disk: Option<&'a dyn Disk>,
    histories: Option<&'a HeapHistories>,
    processes: OnceCell<process::Processes<'a>>,
    shared_mappings: OnceCell<shared::SharedMappings>,
    claims: OnceCell<claims::Claims>,
    vmalloc_pages: OnceCell<kernel::VmallocPages>,
    slabs: RefCell<FxHashMap<VirtAddr, Option<Slab>>>,
    module_symbols: RefCell<FxHashMap<VirtAddr, Symbols>>,
    /// Paths that have been looked up, by the address of a `struct file` or of an inode.
    paths: RefCell<FxHashMap<VirtAddr, Option<String>>>,
    blocks: OnceCell<Option<BlockMap<CachedDisk<'a>>>>,
    swapped_tmpfs: OnceCell<FxHashMap<SwapSlot, (VirtAddr, u64)>>,
}

impl<'a> Survey<'a> {
    pub fn new(
        kernel: &'a Kernel,
        memory: &'a dyn PhysicalMemory,
        cpu: &CpuState,
        root_disk: Option<&'a dyn Disk>,
    ) -> Self {
        Self {
            guest: Guest::new(kernel, memory).on_cpu(cpu.index),
            cpus: vec![*cpu],
            root_disk,
            histories: None,
            processes: OnceCell::new(),
            shared_mappings: OnceCell::new(),
            claims: OnceCell::new(),
            vmalloc_pages: OnceCell::new(),
            slabs: RefCell::default(),
            module_symbols: RefCell::default(),
            paths: RefCell::default(),
            blocks: OnceCell::new(),
            swapped_tmpfs: OnceCell::new(),
        }
    }

    /// Without these, a task that runs on another CPU is taken to be asleep.
    pub fn with_other_cpus(mut self, others: impl IntoIterator<Item = CpuState>) -> Self {
        self.cpus.extend(others);
        self
    }

    /// Without these, only the C libraries' allocators are known.
    pub fn with_heap_histories(mut self, histories: &'a HeapHistories) -> Self {
        self.histories = Some(histories);
        self
    }

    /// The current holders of a range of physical memory.
    pub fn holders(&self, physical: Range<u64>) -> Pieces {
        cut(physical, |address| self.find(PhysAddr(address)))
    }

    /// Reads a file on the root disk, including changes that are still only in the page cache.
    /// Returns `None` if it is missing or larger than `max_size`.
    pub fn read_file(&self, path: &str, max_size: u64) -> Option<Vec<u8>> {
        self.files(max_size)?.read_path(path)
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.files(0).is_some_and(|files| files.has_path(path))
    }

    fn files(&self, max_size: u64) -> Option<Files<'a>> {
        Some(Files {
            guest: self.guest,
            root_disk: self.root_disk?,
            max_size,
        })
    }

    fn page(&self, address: PhysAddr) -> Option<(Folio, PageUse)> {
        let folio = self.guest.folio(address)?;
        Some((folio, self.guest.page_use(folio)?))
    }

    fn find(&self, address: PhysAddr) -> Vec<Finding> {
        if let Some((state, length)) = self.guest.bounce_slot(address) {
            return vec![Finding::new(
                Owner::Kernel,
                Region::BounceBuffer,
                state,
                length,
            )];
        }
        let Some((folio, usage)) = self.page(address) else {
            return Vec::new();
        };
        let is_mapped = match usage {
            PageUse::Anonymous | PageUse::SwapCache | PageUse::Cache(_) => {
                self.guest.is_mapped(folio) != Some(false)
            }
            // The kernel lends some of its own pages to a process, such as the rings of io_uring.
            PageUse::Unmarked => self.guest.is_mapped(folio) == Some(true),
            _ => false,
        };
        let mut sharers = match is_mapped {
            true => self.sharers(address),
            false => Vec::new(),
        };
        if let PageUse::Cache(mapping) = usage
            && let Some(offset) = self.guest.offset_in_mapping(folio, address)
        {
            sharers.extend(self.absent_sharers(mapping, offset));
        }
        if !sharers.is_empty() {
            return sharers;
        }
        Vec::from_iter(match usage {
            PageUse::SwapCache => return self.in_swap_cache(folio, address),
            PageUse::Anonymous => self.in_orphaned_page(folio, address),
            PageUse::Cache(mapping) => self.in_page_cache(folio, mapping, address),
            PageUse::Slab => self.in_slab(folio, address),
            PageUse::Reserved => Some(self.in_reserved_page(address)),
            PageUse::Unmarked => Some(self.in_unmarked_page(folio, address)),
            PageUse::Unreferenced => self.in_unreferenced_page(address),
            PageUse::PageTable => {
                let length = rest_of_page(address.0);
                Some(Finding::new(
                    Owner::Kernel,
                    Region::PageTable,
                    State::Live,
                    length,
                ))
            }
        })
    }

    /// Describes an anonymous page that is not in the page tables of any known process.
    fn in_orphaned_page(&self, folio: Folio, address: PhysAddr) -> Option<Finding> {
        let length = rest_of_page(address.0);
        Some(if self.guest.is_page_mapped(folio, address)? {
            // The page is mapped, so its address space is being built by `execve`, is being torn
            // down by `exit`, or is corrupt.
            Finding::new(Owner::Process, Region::Anon, State::Unknown, length)
        } else {
            Finding::new(Owner::Free, Region::Anon, State::Freed, length)
                .note("unmapped, and waiting to be freed")
        })
    }

    fn in_page_cache(&self, folio: Folio, mapping: VirtAddr, address: PhysAddr) -> Option<Finding> {
        let inode = self.guest.mapping_inode(mapping)?;
        let offset = self.guest.offset_in_mapping(folio, address)?;
        let filesystem = self.guest.filesystem(inode)?;
        let in_file = self
            .guest
            .get(inode, "inode.i_size")?
            .saturating_sub(offset);
        let (state, length) = match in_file {
            0 => (State::Freed, u64::MAX),
            _ => (State::Live, in_file),
        };
        let finding = Finding::new(Owner::File, Region::PageCache, state, length)
            .at_most(folio.start + folio.size - address)
            .path(self.inode_path(inode))
            .note(format!("offset {offset}"))
            .note_if(in_file == 0, "past the end of the file")
            .note_if(filesystem == Filesystem::Tmpfs, "tmpfs")
            .note_if(self.guest.is_deleted(inode), "deleted");
        Some(match filesystem {
            Filesystem::BlockDevice => self.with_block_use(finding, mapping, offset),
            _ => finding,
        })
    }

    fn inode_path(&self, inode: VirtAddr) -> Option<String> {
        // The kernel may have evicted a file's dentry while its data is still cached.
        let on_disk = || {
            (self.guest.filesystem(inode)? == Filesystem::Root).then_some(())?;
            self.blocks()?
                .path(self.guest.inode_number(inode)?.try_into().ok()?)
        };
        let mut paths = self.paths.borrow_mut();
        let look_up = || self.guest.inode_path(inode).or_else(on_disk);
        paths.entry(inode).or_insert_with(look_up).clone()
    }
}
