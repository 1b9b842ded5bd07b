//! Answers the questions that a probe asks about the running guest.

use std::ops::Range;

use crate::allocators;
use crate::linux::vma::{Mm, Vma, VmaKind};
use crate::linux::{Guest, kernel_pointer};
use crate::paging::AddressSpace;
use crate::symbols::Symbols;
use crate::{
    CpuState, KefenceCounts, KefenceReport, Kernel, PhysAddr, PhysicalMemory, Task, VirtAddr,
};

/// This bit of `signal_struct.flags` is set when a whole process exits.
const SIGNAL_GROUP_EXIT: u64 = 4;

/// The address of a `struct file`. It is valid only until the guest runs again.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct OpenFile(pub(crate) VirtAddr);

impl OpenFile {
    pub fn at(pointer: u64) -> Option<Self> {
        kernel_pointer(pointer).map(Self)
    }
}

/// An executable mapping of a file.
pub struct CodeMapping {
    pub file: OpenFile,
    vma: Vma,
}

impl CodeMapping {
    pub fn address_of(&self, file_offset: u64) -> Option<u64> {
        Some(self.vma.address_of(file_offset)?.0)
    }
}

fn code_mappings(mm: &Mm) -> impl Iterator<Item = CodeMapping> {
    mm.vmas().filter(Vma::is_executable).filter_map(|vma| {
        let file = OpenFile(vma.file?);
        Some(CodeMapping { file, vma })
    })
}

fn pick_symbols<T>(symbols: &Symbols, pick: impl Fn(&str) -> Option<T>) -> Vec<(T, u64)> {
    let picked = (symbols.iter()).filter_map(|it| Some((pick(it.name)?, it.extent.start)));
    picked.collect()
}

/// A cheap, read-only view of a guest that has stopped at one instruction. Addresses are virtual,
/// in the current address space, unless a method says otherwise.
pub struct Inspector<'a> {
    guest: Guest<'a>,
    pub cpu: CpuState,
}

impl<'a> Inspector<'a> {
    pub fn new(kernel: &'a Kernel, memory: &'a dyn PhysicalMemory, cpu: CpuState) -> Self {
        let guest = Guest::new(kernel, memory).on_cpu(cpu.index);
        Self { guest, cpu }
    }

    /// The CPU's features, as `/proc/cpuinfo` names them.
    pub fn cpu_features(&self) -> Option<Vec<String>> {
        self.guest.cpu_features()
    }

    /// The task that the CPU is running.
    pub fn task(&self) -> Option<Task> {
        self.guest.running_task(&self.cpu)
    }

    /// The task whose `task_struct` is at `pointer`.
    pub fn task_at(&self, pointer: u64) -> Option<Task> {
        self.guest.task(kernel_pointer(pointer)?)
    }

    /// The memory that the `struct page` at `pointer` describes.
    pub fn page_at(&self, pointer: u64) -> Option<PhysAddr> {
        self.guest.page_start(kernel_pointer(pointer)?)
    }

    /// Whether the whole process ends with the current thread. Call this as the thread begins to
    /// exit.
    pub fn process_is_ending(&self) -> Option<bool> {
        let guest = &self.guest;
        let signal = guest.pointer(guest.current()?, "task_struct.signal")?;
        let is_last = guest.get(signal, "signal_struct.live.counter")? == 1;
        Some(is_last || guest.get(signal, "signal_struct.flags")? & SIGNAL_GROUP_EXIT != 0)
    }

    pub fn translate(&self, address: u64) -> Option<PhysAddr> {
        self.space().translate(VirtAddr(address))
    }

    /// Returns a function that translates the virtual addresses of the process `pid`.
    pub fn translator_of(&self, pid: u32) -> impl Fn(u64) -> Option<PhysAddr> {
        let guest = &self.guest;
        let mut leaders = guest.leaders().unwrap_or_default().into_iter();
        let leader = leaders.find(|&it| guest.task(it).is_some_and(|task| task.pid == pid));
        let mm = leader.and_then(|it| guest.mm(it));
        move |address| mm?.space.translate(VirtAddr(address))
    }

    /// Whether this address of the current process is in a mapping that an allocator could use.
    pub fn may_be_heap(&self, address: u64) -> Option<bool> {
        let (mm, address) = (self.guest.mm(self.guest.current()?)?, VirtAddr(address));
        let kind = mm.kind(&mm.vma_at(address)?, address)?;
        Some(!matches!(
            kind,
            VmaKind::File | VmaKind::Pool | VmaKind::MainStack
        ))
    }

    /// Whether a variable in the current process's environment starts with this text.
    pub fn has_variable(&self, start: &str) -> Option<bool> {
        const MAX_BYTES: u64 = 2 << 20;
        let mm = self.guest.mm(self.guest.current()?)?;
        let [first, end] =
            ["mm_struct.env_start", "mm_struct.env_end"].map(|it| mm.user_address(it));
        let mut bytes = vec![0; end?.0.checked_sub(first?.0)?.min(MAX_BYTES) as usize];
        mm.space.read(first?, &mut bytes)?;
        Some(
            bytes
                .split(|&it| it == 0)
                .any(|it| it.starts_with(start.as_bytes())),
        )
    }

    /// The usable size of the heap block that the current process passes to `free` or `realloc`.
    pub fn block_size(&self, block: u64) -> Option<u64> {
        allocators::usable_size(&self.space(), VirtAddr(block))
    }

    fn space(&self) -> AddressSpace<'a> {
        self.guest.space_of(&self.cpu)
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.space().read(VirtAddr(address), buffer)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.space().word(VirtAddr(address))
    }

    /// Reads a word of the size that the running code has.
    pub fn pointer(&self, address: u64) -> Option<u64> {
        self.space().pointer(VirtAddr(address))
    }

    /// The files whose code the processes of this name have mapped.
    pub fn code_files_of(&self, name: &str) -> Vec<OpenFile> {
        let guest = &self.guest;
        let leaders = guest.leaders().unwrap_or_default().into_iter();
        let named = leaders.filter(|&it| guest.task(it).is_some_and(|task| task.name.is(name)));
        let spaces = Vec::from_iter(named.filter_map(|task| guest.mm(task)));
        let mappings = spaces.iter().flat_map(code_mappings);
        mappings.map(|it| it.file).collect()
    }

    /// The file of the mapping whose `struct vm_area_struct` is at this address, if it is executable.
    pub fn code_file_of(&self, vma: u64) -> Option<OpenFile> {
        let vma = self.guest.vma(kernel_pointer(vma)?)?;
        vma.file.filter(|_| vma.is_executable()).map(OpenFile)
    }

    pub fn own_code_mappings(&self) -> Vec<CodeMapping> {
        let mm = self.guest.current().and_then(|task| self.guest.mm(task));
        mm.iter().flat_map(code_mappings).collect()
    }

    pub fn all_code_mappings(&self) -> Vec<CodeMapping> {
        let guest = &self.guest;
        // The main thread may have exited before the others.
        let space_of = |leader| {
            let threads = || guest.threads(leader).unwrap_or_default().into_iter();
            (guest.mm(leader)).or_else(|| threads().find_map(|thread| guest.mm(thread)))
        };
        let leaders = guest.leaders().unwrap_or_default().into_iter();
        let spaces = Vec::from_iter(leaders.filter_map(space_of));
        spaces.iter().flat_map(code_mappings).collect()
    }

    /// Kefence's counters, which are zero in a kernel without Kefence.
    pub fn kefence_counts(&self) -> KefenceCounts {
        self.guest.kefence_counts().unwrap_or_default()
    }

    /// Reads the report that is being made. Call this on entry to
    /// [`crate::KefenceFunctions::report`].
    pub fn kefence_report(&self) -> Option<KefenceReport> {
        (self.guest).kefence_report(kernel_pointer(self.cpu.registers[CpuState::RDI])?, self.cpu)
    }

    /// The buffer that is being freed. Call this on entry to [`crate::KefenceFunctions::release`].
    pub fn guarded_extent(&self) -> Option<Range<u64>> {
        let extent =
            (self.guest).guarded_extent(kernel_pointer(self.cpu.registers[CpuState::RDI])?)?;
        Some(extent.start.0..extent.end.0)
    }

    /// Offers `pick` the name of each symbol of the kernel and of its loaded modules. Gives what it
    /// makes of those that it wants, each with its address.
    pub fn kernel_symbols<T>(&self, pick: impl Fn(&str) -> Option<T>) -> Vec<(T, u64)> {
        let mut found = pick_symbols(self.guest.kernel.symbols(), &pick);
        for module in self.guest.modules().unwrap_or_default() {
            found.extend(self.symbols_of_module(module.0, &pick));
        }
        found
    }

    /// Like [`Self::kernel_symbols`], for the module whose `struct module` is at `pointer`.
    pub fn symbols_of_module<T>(
        &self,
        pointer: u64,
        pick: impl Fn(&str) -> Option<T>,
    ) -> Vec<(T, u64)> {
        let symbols = self.guest.module_symbols(VirtAddr(pointer));
        pick_symbols(&symbols.unwrap_or_default(), pick)
    }

    /// The memory of the module whose `struct module` is at `pointer`.
    pub fn module_extents(&self, pointer: u64) -> impl Iterator<Item = Range<u64>> {
        (self.guest.module_extents(VirtAddr(pointer))).map(|it| it.start.0..it.end.0)
    }

    /// The addresses of a function or variable in any loaded module.
    pub fn module_symbol(&self, name: &str) -> Option<Range<u64>> {
        let mut modules = self.guest.modules()?.into_iter();
        modules.find_map(|module| self.guest.module_symbols(module)?.named(name))
    }
}
