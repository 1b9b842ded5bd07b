//! Who holds a page at the moment of a store, found from the page and the current task alone.

use linger_records::Region;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::allocators;
use crate::linux::Guest;
use crate::linux::page::{Folio, PageUse};
use crate::linux::vma::{Mm, Vma, VmaKind};
use crate::machine::PAGE_SIZE;
use crate::{CpuState, Kernel, PhysAddr, PhysicalMemory, VirtAddr};

/// `execve` and `execveat`.
const EXEC_CALLS: [u64; 2] = [59, 322];
/// `write`, `writev`, `sendto`, `sendmsg` and `sendmmsg`.
const SEND_CALLS: [u64; 5] = [1, 20, 44, 46, 307];

/// An index in `Tenancies::names`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Name(u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Tenant {
    #[default]
    Unknown,
    /// The writer's process.
    Process {
        page: Option<VirtAddr>,
        /// A reference keeps a tenancy small and `Copy`. The flow log holds one for each flow.
        region: &'static Region,
        path: Option<Name>,
        is_shared: bool,
    },
    /// Some process's page, such as one that is being read back from swap.
    Anonymous,
    File {
        mapping: VirtAddr,
        path: Option<Name>,
        page_offset: u64,
    },
    Slab(Name),
    /// The writer's.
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
    /// The kernel's, for a purpose that it does not show.
    Kernel,
}

/// Who held a physical page when it was written. It is the same for every byte of the page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tenancy(pub(super) Tenant);

impl Tenancy {
    /// Whether it was some process's, which need not be the writer: a disk may have filled it.
    pub fn is_anonymous(self) -> bool {
        self.0 == Tenant::Anonymous
    }

    /// Whether the page may have been the writer's own, and was not the kernel's or a file's.
    pub fn may_be_writers(self) -> bool {
        matches!(
            self.0,
            Tenant::Process { .. } | Tenant::Anonymous | Tenant::Unknown
        )
    }
}

/// Takes tenancies, and keeps the names that they refer to, which outlive their files and caches.
pub struct Tenancies {
    kernel: Arc<Kernel>,
    names: Vec<String>,
    /// By the address of a cache or an inode, and what tells it from an earlier one at that address.
    known: FxHashMap<(VirtAddr, u64), Option<Name>>,
    /// The last answer that took a search, for the task, the destination and the source of a copy.
    last_search: Option<((VirtAddr, PhysAddr, PhysAddr), Option<Tenant>)>,
}

/// A store, and what is known of it already.
struct Store<'a> {
    guest: Guest<'a>,
    /// `None` for a device's write.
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

    /// To be called during a store to `physical`, which the CPU addresses as `address`.
    pub fn take(
        &mut self,
        memory: &dyn PhysicalMemory,
        cpu: &CpuState,
        physical: PhysAddr,
        address: VirtAddr,
    ) -> Tenancy {
        self.find(memory, Some((cpu, address)), physical)
    }

    /// To be called while a device writes to `physical`.
    pub fn take_for_device(&mut self, memory: &dyn PhysicalMemory, physical: PhysAddr) -> Tenancy {
        self.find(memory, None, physical)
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
            let is_shared = matches!(usage, PageUse::Cache(_));
            return self.process(
                store,
                mm,
                &mm.vma_at(store.address)?,
                store.address,
                is_shared,
            );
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
            // `execve` fills the new stack before it is the task's.
            PageUse::Anonymous if store.is_in(&EXEC_CALLS) => Tenant::Process {
                page: None,
                region: &Region::Stack,
                path: None,
                is_shared: false,
            },
            PageUse::Anonymous | PageUse::SwapCache => Tenant::Anonymous,
            PageUse::Unmarked if !guest.is_direct(store.address) => Tenant::Vmalloc {
                page: store.address.page(),
                caller: guest.vmalloc_area_at(store.address)?.caller,
            },
            PageUse::Unmarked => (store.descriptor_tenant())
                .or_else(|| self.copy_on_write(store))
                .unwrap_or(Tenant::Kernel),
            PageUse::PageTable | PageUse::Reserved | PageUse::Unreferenced => Tenant::Kernel,
        })
    }

    fn process(
        &mut self,
        Store { guest, task, .. }: &Store,
        mm: Mm,
        vma: &Vma,
        address: VirtAddr,
        is_shared: bool,
    ) -> Option<Tenant> {
        let is_own_stack = || {
            let control_block = guest.get(*task, "task_struct.thread.fsbase");
            control_block.is_some_and(|block| vma.control_block_room().contains(&VirtAddr(block)))
                && guest.pointer(*task, "task_struct.group_leader") != Some(*task)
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
            is_shared,
        })
    }

    /// A page's copy is mapped only after it is filled, but the original still shows where it will be.
    fn copy_on_write(&mut self, store: &Store) -> Option<Tenant> {
        let (guest, cpu) = (&store.guest, store.cpu?);
        // Every copy routine keeps its pointers in rsi and rdi, within a few words of each other.
        let distance = cpu.registers[CpuState::RSI].wrapping_sub(cpu.registers[CpuState::RDI]);
        let source = (store.address.page() + distance + PAGE_SIZE / 2).page();
        let is_copy = guest.is_direct(source)
            && (VirtAddr(cpu.registers[CpuState::RDI]) + PAGE_SIZE - store.address) < 2 * PAGE_SIZE;
        let source = guest.physical(source).filter(|_| is_copy)?;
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
            is_there.then(|| self.process(store, mm, &vma, address, false))?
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

    /// Pages have no way back to their pipe or socket, but the system call names it.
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
