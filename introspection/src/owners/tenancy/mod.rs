//! Records who holds a page at the moment when a secret is stored in it.
//!
//! By the time of a snapshot the page may be free, or may belong to someone else, and then the
//! kernel no longer knows who had it. A *tenancy* keeps that fact. For example, it lets a row say
//! that a free page was once the heap of `perl`, or that a socket's buffer still has bytes that a
//! pipe left there.
//!
//! A tenancy is taken during a store, so it must be cheap. It is found from the `struct page` and
//! the current task alone, without the walks over all processes that a survey makes.

mod record;
mod store;

use std::sync::Arc;

use linger_records::Region;
use rustc_hash::FxHashMap;

use super::relocation::source_page;
use crate::allocators;
use crate::linux::Guest;
use crate::linux::page::PageUse;
use crate::linux::vma::{Mm, Vma, VmaKind};
use crate::{CpuState, Kernel, PhysAddr, PhysicalMemory, VirtAddr};
use record::PRIVATE_PAGE;
pub use record::Tenancy;
pub(super) use record::{Backing, Name, Tenant};
use store::{EXEC_CALLS, Store};

/// Takes tenancies. It also keeps the paths and slab cache names that they refer to, because the
/// files and caches may be gone by the time of a snapshot.
pub struct Tenancies {
    kernel: Arc<Kernel>,
    names: Vec<String>,
    /// The name of each slab cache or inode, by its address and by a value that tells it apart from
    /// earlier objects at that address.
    known: FxHashMap<(VirtAddr, u64), Option<Name>>,
    /// The result of the last copy-on-write search, with the task, destination and source that it
    /// was for.
    last_search: Option<((VirtAddr, PhysAddr, PhysAddr), Option<Tenant>)>,
}

impl Tenancies {
    pub fn new(kernel: Arc<Kernel>) -> Self {
        Self {
            kernel,
            names: Vec::new(),
            known: FxHashMap::default(),
            last_search: None,
        }
    }

    /// Takes the tenancy of the page at `physical`. Call this during a store to it through the
    /// virtual `address`.
    pub fn take(
        &mut self,
        memory: &dyn PhysicalMemory,
        cpu: &CpuState,
        physical: PhysAddr,
        address: VirtAddr,
    ) -> Tenancy {
        self.find(memory, Some((cpu, address)), physical)
    }

    /// Takes the tenancy of the page at `physical`. Call this while a device writes to it.
    pub fn take_for_device(&mut self, memory: &dyn PhysicalMemory, physical: PhysAddr) -> Tenancy {
        self.find(memory, None, physical)
    }

    /// Takes the tenancy of the private copy that the running process is getting of `source`.
    pub fn take_for_private_copy(
        &mut self,
        (memory, cpu): (&dyn PhysicalMemory, u8),
        source: PhysAddr,
    ) -> Tenancy {
        let kernel = Arc::clone(&self.kernel);
        let located = self.copy_of_file(&Guest::new(&kernel, memory).on_cpu(cpu), source);
        Tenancy(located.unwrap_or(PRIVATE_PAGE))
    }

    /// The source need not be in the page tables, so the mapping is found by its file.
    fn copy_of_file(&mut self, guest: &Guest, source: PhysAddr) -> Option<Tenant> {
        let (task, folio) = (guest.current()?, guest.folio(source)?);
        let PageUse::Cache(mapping) = guest.page_use(folio)? else {
            return None;
        };
        let (mm, offset) = (guest.mm(task)?, guest.offset_in_mapping(folio, source)?);
        let mut private = mm
            .vmas()
            .filter(|vma| vma.is_writable() && !vma.is_shared());
        private.find_map(|vma| {
            (guest.pointer(vma.file?, "file.f_mapping")? == mapping).then_some(())?;
            self.process(
                (guest, task),
                mm,
                &vma,
                vma.address_of(offset)?,
                Backing::Private,
            )
        })
    }

    fn find(
        &mut self,
        memory: &dyn PhysicalMemory,
        by_cpu: Option<(&CpuState, VirtAddr)>,
        physical: PhysAddr,
    ) -> Tenancy {
        let kernel = Arc::clone(&self.kernel);
        let (cpu, address) = by_cpu.unzip();
        let guest = Guest::new(&kernel, memory).on_cpu(cpu.map_or(0, |it| it.index));
        let address = address.unwrap_or(guest.direct_address(physical));
        let store = guest
            .current()
            .zip(guest.folio(physical))
            .map(|(task, folio)| Store {
                guest,
                cpu,
                task,
                folio,
                physical,
                address,
            });
        Tenancy(
            store
                .and_then(|store| self.tenant(&store))
                .unwrap_or_default(),
        )
    }

    pub(super) fn name(&self, name: Name) -> Option<String> {
        self.names.get(name.0 as usize).cloned()
    }

    fn intern(
        &mut self,
        key: (VirtAddr, u64),
        read: impl FnOnce() -> Option<String>,
    ) -> Option<Name> {
        *self.known.entry(key).or_insert_with(|| {
            self.names.push(read()?);
            Some(Name(self.names.len() as u32 - 1))
        })
    }

    fn path(&mut self, guest: &Guest, inode: VirtAddr) -> Option<Name> {
        let identity = guest.inode_number(inode)? ^ guest.get(inode, "inode.i_generation")? << 32;
        self.intern((inode, identity), || guest.inode_path(inode))
    }

    fn tenant(&mut self, store: &Store) -> Option<Tenant> {
        let Store { guest, folio, .. } = store;
        let usage = guest.page_use(*folio)?;
        if !store.address.is_kernel() {
            let mm = guest.mm(store.task)?;
            let backing = match usage {
                PageUse::Cache(mapping) if guest.is_on_disk(mapping) => Backing::DiskFile,
                PageUse::Cache(_) => Backing::SharedMemory,
                _ => Backing::Private,
            };
            let vma = mm.vma_at(store.address)?;
            return self.process((guest, store.task), mm, &vma, store.address, backing);
        } else if guest
            .kernel_stack(store.task)
            .is_some_and(|s| s.contains(&store.address))
        {
            return Some(Tenant::KernelStack(store.address.page()));
        } else if (guest.interrupt_stack()).is_some_and(|s| s.contains(&store.address)) {
            return Some(Tenant::InterruptStack(store.address.page()));
        }
        Some(match usage {
            PageUse::Slab => {
                let cache = guest.slab_cache(*folio)?;
                let key = (cache, guest.get(cache, "kmem_cache.name")?);
                Tenant::Slab(self.intern(key, || guest.cache_name(cache))?)
            }
            PageUse::Cache(mapping) => Tenant::File {
                mapping,
                path: self.path(guest, guest.mapping_inode(mapping)?),
                page_offset: guest.offset_in_mapping(*folio, store.physical.page())?,
            },
            // `execve` fills the new stack before the task switches to the new address space.
            PageUse::Anonymous if store.is_in(&EXEC_CALLS) => Tenant::Process {
                page: None,
                region: &Region::Stack,
                path: None,
                backing: Backing::Private,
            },
            PageUse::Anonymous | PageUse::SwapCache => Tenant::Anonymous,
            PageUse::Unmarked if !guest.is_direct(store.address) => Tenant::Vmalloc {
                page: store.address.page(),
                caller: guest.vmalloc_area_at(store.address)?.caller,
            },
            // The page is not mapped until it has been filled.
            PageUse::Unmarked if store.is_userfault_copy() => PRIVATE_PAGE,
            PageUse::Unmarked => (store.descriptor_tenant())
                .or_else(|| self.copy_on_write(store))
                .unwrap_or(Tenant::Kernel),
            PageUse::Reserved if guest.bounce_slot(store.physical).is_some() => {
                Tenant::BounceBuffer
            }
            PageUse::PageTable | PageUse::Reserved | PageUse::Unreferenced => Tenant::Kernel,
        })
    }

    fn process(
        &mut self,
        (guest, task): (&Guest, VirtAddr),
        mm: Mm,
        vma: &Vma,
        address: VirtAddr,
        backing: Backing,
    ) -> Option<Tenant> {
        let is_own_stack = || {
            let control_block = guest.get(task, "task_struct.thread.fsbase");
            let stack = control_block.and_then(|block| mm.thread_stack(vma, VirtAddr(block)));
            stack.is_some_and(|stack| stack.contains(&address))
                && guest.pointer(task, "task_struct.group_leader") != Some(task)
        };
        let (region, file) = match mm.kind(vma, address)? {
            VmaKind::File => (&Region::Data, vma.file),
            VmaKind::Pool => (&Region::Pool, None),
            VmaKind::Bss => (&Region::Data, mm.executable()),
            VmaKind::Break => (&Region::Heap, None),
            VmaKind::MainStack => (&Region::Stack, None),
            _ if is_own_stack() => (&Region::Stack, None),
            _ if allocators::looks_like_heap(&mm.space, &vma.extent, address) => {
                (&Region::Heap, None)
            }
            VmaKind::Anonymous => (&Region::Anon, None),
        };
        Some(Tenant::Process {
            page: Some(address.page()),
            region,
            path: file.and_then(|file| self.path(guest, guest.file_inode(file)?)),
            backing,
        })
    }

    /// Recognises a copy-on-write fault. The new page is not mapped until it has been filled, so
    /// its future address is found from the page that is being copied.
    fn copy_on_write(&mut self, store: &Store) -> Option<Tenant> {
        let (guest, cpu) = (&store.guest, store.cpu?);
        let source = source_page(guest, cpu, store.address)?;
        let folio = guest.folio(source)?;
        (guest.page_use(folio)? == PageUse::Anonymous).then_some(())?;
        let key = (store.task, store.physical.page(), source);
        if let Some((_, tenant)) = self.last_search.filter(|last| last.0 == key) {
            return tenant;
        }
        let (mm, offset) = (
            guest.mm(store.task)?,
            guest.offset_in_mapping(folio, source)?,
        );
        let tenant = mm.vmas().find_map(|vma| {
            let address = vma.extent.start + offset.checked_sub(vma.anonymous_offset)?;
            let is_there = vma.extent.contains(&address) && mm.space.translate(address)? == source;
            is_there
                .then(|| self.process((guest, store.task), mm, &vma, address, Backing::Private))?
        });
        self.last_search = Some((key, tenant));
        tenant
    }
}
