//! Records who holds a page at the moment when a secret is stored in it.
//!
//! By the time of a snapshot the page may be free, or may belong to someone else, and then the
//! kernel no longer knows who had it. A *tenancy* keeps that fact. For example, it lets a row say
//! that a free page was once the heap of `perl`, or that a socket's buffer still has bytes that a
//! pipe left there.
//!
//! A tenancy is taken during a store, so it must be cheap. It is found from the `struct page` and
//! the current task alone, without the walks over all processes that a survey makes.

use linger_records::Region;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::relocation::source_page;
use crate::allocators;
use crate::linux::Guest;
use crate::linux::page::{Folio, PageUse};
use crate::linux::vma::{Mm, Vma, VmaKind};
use crate::{CpuState, Kernel, PhysAddr, PhysicalMemory, VirtAddr};

/// `execve` and `execveat`.
const EXEC_CALLS: [u64; 2] = [59, 322];
/// `write`, `writev`, `sendto`, `sendmsg` and `sendmmsg`.
const SEND_CALLS: [u64; 5] = [1, 20, 44, 46, 307];
const IOCTL: u64 = 16;
const UFFDIO_COPY: u32 = 0xc028_aa03;

/// An index in `Tenancies::names`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Name(u32);

/// What a page that a process has mapped belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Backing {
    Private,
    SharedMemory,
    DiskFile,
}

/// The user of a page, with enough detail to tell later whether the page still has the same user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Tenant {
    #[default]
    Unknown,
    /// The page is mapped in the process that made the store.
    Process {
        page: Option<VirtAddr>,
        /// A reference keeps a tenancy small and `Copy`. The flow log holds one for each flow.
        region: &'static Region,
        path: Option<Name>,
        backing: Backing,
    },
    /// The page belongs to a process that is not known, as when it is being read back from swap.
    Anonymous,
    File {
        mapping: VirtAddr,
        path: Option<Name>,
        page_offset: u64,
    },
    Slab(Name),
    /// The page is in the kernel stack of the task that made the store.
    KernelStack(VirtAddr),
    InterruptStack(VirtAddr),
    Pipe {
        inode: u64,
    },
    Socket,
    Vmalloc {
        page: VirtAddr,
        caller: VirtAddr,
    },
    /// The kernel holds the page, for a purpose that is not known.
    Kernel,
}

/// A page of the writer's own, whose address is not known.
const PRIVATE_PAGE: Tenant = Tenant::Process {
    page: None,
    region: &Region::Anon,
    path: None,
    backing: Backing::Private,
};

/// A record of who held a physical page at the moment when it was written. It applies to the whole
/// page.
///
/// [`Tenancies::take`] makes one, and [`crate::Survey::holders_since`] compares it with the page's
/// holder at a snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tenancy(pub(super) Tenant);

impl Tenancy {
    /// Whether the page belonged to an unidentified process. That need not be the process that was
    /// running, because a disk may have filled the page.
    pub fn is_anonymous(self) -> bool {
        self.0 == Tenant::Anonymous
    }

    /// Whether the page may have belonged to the process that wrote it, and not to the kernel or a
    /// file.
    pub fn may_be_writers(self) -> bool {
        matches!(
            self.0,
            Tenant::Process { .. } | Tenant::Anonymous | Tenant::Unknown
        )
    }

    /// Whether the writer had mapped the page, but the page belonged to a file on a disk.
    pub fn is_mapped_disk_file(self) -> bool {
        matches!(self.0, Tenant::Process { backing, .. } if backing == Backing::DiskFile)
    }
}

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

/// The store whose tenancy is being taken.
struct Store<'a> {
    guest: Guest<'a>,
    /// The CPU that makes the store, or `None` if a device makes it.
    cpu: Option<&'a CpuState>,
    task: VirtAddr,
    folio: Folio,
    physical: PhysAddr,
    address: VirtAddr,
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
        memory: &dyn PhysicalMemory,
        source: PhysAddr,
    ) -> Tenancy {
        let kernel = Arc::clone(&self.kernel);
        let located = self.copy_of_file(&Guest::new(&kernel, memory), source);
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
        let guest = Guest::new(&kernel, memory);
        let (cpu, address) = by_cpu.unzip();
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
            control_block.is_some_and(|block| vma.control_block_room().contains(&VirtAddr(block)))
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
            let address = vma.extent.start + offset.checked_sub(vma.offset)?;
            let is_there = vma.extent.contains(&address) && mm.space.translate(address)? == source;
            is_there
                .then(|| self.process((guest, store.task), mm, &vma, address, Backing::Private))?
        });
        self.last_search = Some((key, tenant));
        tenant
    }
}

impl Store<'_> {
    fn call_register(&self, path: &'static str) -> Option<u64> {
        self.guest.get(self.guest.user_registers(self.task)?, path)
    }

    fn is_in(&self, calls: &[u64]) -> bool {
        let call = self.call_register("pt_regs.orig_ax");
        call.is_some_and(|call| calls.contains(&call))
            && self.cpu.is_some()
            && !self.guest.in_interrupt()
    }

    fn is_userfault_copy(&self) -> bool {
        let request = self.call_register("pt_regs.si");
        self.is_in(&[IOCTL]) && request.is_some_and(|it| it as u32 == UFFDIO_COPY)
    }

    /// Finds the pipe or socket that is being written. A page does not point back to either, but
    /// the current system call has its file descriptor.
    fn descriptor_tenant(&self) -> Option<Tenant> {
        let guest = &self.guest;
        let address = guest.direct_address(self.physical);
        let holds = |buffer: crate::linux::Buffer| buffer.extent.contains(&address);
        if !self.is_in(&SEND_CALLS) {
            return guest
                .receive_fragments()
                .any(holds)
                .then_some(Tenant::Socket);
        }
        let file = guest.open_file(self.task, self.call_register("pt_regs.di")? & 0xffff_ffff)?;
        if guest.socket_of(file).is_some() {
            return Some(Tenant::Socket);
        }
        let inode = guest.inode_number(guest.file_inode(file)?)?;
        let buffers = guest.pipe_buffers(guest.pipe_of(file)?)?;
        buffers
            .into_iter()
            .any(holds)
            .then_some(Tenant::Pipe { inode })
    }
}
