//! Reads a kernel's symbols, types and load address from its `vmlinux`.

mod btf;
mod kallsyms;
mod memo;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use object::elf::PT_LOAD;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolKind};

pub use btf::{Btf, Field};
use memo::Memo;

use crate::paging::AddressSpace;
use crate::symbols::{Symbols, SymbolsBuilder};
use crate::{CpuState, Error, PhysAddr, PhysicalMemory, Result, VirtAddr};

/// A kernel image. Its addresses are right only if the guest boots it with `nokaslr`.
pub struct Kernel {
    symbols: Symbols,
    btf: Btf,
    /// The virtual addresses of the whole image.
    image: Range<u64>,
    /// Where that lies in RAM. `kexec` loads a kernel at another place.
    physical_start: AtomicU64,
    pub has_dwarf: bool,
    fields: Memo<Field>,
    sizes: Memo<u64>,
    constants: Memo<u64>,
    addresses: Memo<VirtAddr>,
    parameters: Memo<usize>,
    lacking: Mutex<BTreeSet<&'static str>>,
    memory_variables: MemoryVariables,
}

/// Where the kernel keeps the layout of its memory. That is read at every probe.
pub(crate) struct MemoryVariables {
    pub five_levels: Option<VirtAddr>,
    pub frames: Option<VirtAddr>,
    pub direct_map: Option<VirtAddr>,
    pub has_vmemmap: bool,
    pub vmemmap: Option<VirtAddr>,
    pub per_cpu_offsets: Option<VirtAddr>,
}

impl Kernel {
    /// Reads a `vmlinux`, stripped or not.
    pub fn load(vmlinux: &[u8]) -> Result<Self> {
        let elf = ElfFile64::<LittleEndian>::parse(vmlinux).map_err(|_| Error::NotAKernel)?;
        let section = |name| elf.section_by_name(name)?.data().ok();
        let segments = || {
            let loaded = elf.elf_program_headers().iter();
            loaded.filter(|segment| {
                segment.p_type(LittleEndian) == PT_LOAD
                    && VirtAddr(segment.p_vaddr(LittleEndian)).is_kernel()
            })
        };
        let first = segments().next().ok_or(Error::NotAKernel)?;
        let last = segments().next_back().ok_or(Error::NotAKernel)?;
        let end = (last.p_vaddr(LittleEndian)).saturating_add(last.p_memsz(LittleEndian));
        let btf = section(".BTF").and_then(Btf::parse).ok_or(Error::NoBtf)?;
        let symbols = symbol_table(&elf).or_else(|| embedded_symbols(&elf));
        let symbols = symbols.ok_or(Error::UnreadableKallsyms)?;
        symbols.named("init_task").ok_or(Error::NoSymbols)?;
        let image = first.p_vaddr(LittleEndian)..end;
        Ok(Self {
            has_dwarf: section(".debug_info").is_some(),
            ..Self::new(symbols, btf, image, first.p_paddr(LittleEndian))
        })
    }

    pub(crate) fn new(symbols: Symbols, btf: Btf, image: Range<u64>, physical_start: u64) -> Self {
        let address = |name: &str| Some(VirtAddr(symbols.named(name)?.start));
        Self {
            memory_variables: MemoryVariables {
                five_levels: address("__pgtable_l5_enabled"),
                frames: address("max_pfn"),
                direct_map: address("page_offset_base"),
                has_vmemmap: address("vmemmap_populate").is_some(),
                vmemmap: address("vmemmap_base"),
                per_cpu_offsets: address("__per_cpu_offset"),
            },
            symbols,
            btf,
            image,
            physical_start: physical_start.into(),
            has_dwarf: false,
            fields: Memo::default(),
            sizes: Memo::default(),
            constants: Memo::default(),
            addresses: Memo::default(),
            parameters: Memo::default(),
            lacking: Mutex::default(),
        }
    }

    /// The virtual addresses of a function or variable. A symbol without a size extends to the next
    /// one.
    pub fn symbol(&self, name: &str) -> Option<Range<u64>> {
        self.symbols.named(name)
    }

    /// The physical address of a byte of the kernel's own image.
    pub fn image_physical(&self, vaddr: u64) -> Option<u64> {
        let inside = self.image.contains(&vaddr);
        inside.then(|| {
            self.physical_start()
                .0
                .wrapping_add(vaddr - self.image.start)
        })
    }

    pub(crate) fn memory_variables(&self) -> &MemoryVariables {
        &self.memory_variables
    }

    fn physical_start(&self) -> PhysAddr {
        PhysAddr(self.physical_start.load(Ordering::Relaxed))
    }

    /// Finds the image in RAM anew, by the page tables that `cpu` is using. Tells whether it has moved.
    pub fn locate_image(&self, memory: &dyn PhysicalMemory, cpu: &CpuState) -> bool {
        // No CPU model has five levels.
        let space = AddressSpace {
            memory,
            root: cpu.page_tables(),
            levels: 4,
            pointer_size: 8,
            known_page: None,
        };
        let found = space.translate(VirtAddr(self.image.start));
        found.is_some_and(|it| self.physical_start.swap(it.0, Ordering::Relaxed) != it.0)
    }

    /// An upper bound on `CONFIG_NR_CPUS`.
    pub fn most_cpus(&self) -> u64 {
        (self.symbol("__per_cpu_offset")).map_or(1, |offsets| (offsets.end - offsets.start) / 8)
    }

    /// Whether a symbol at this address is a per-CPU variable. Such an address is an offset, or lies
    /// in a template that the kernel copies for each CPU as it boots.
    pub fn is_per_cpu(&self, address: u64) -> bool {
        let bounds = ["__per_cpu_start", "__per_cpu_end"].map(|name| self.optional_address(name));
        matches!(bounds, [Some(start), Some(end)] if (start.0..end.0).contains(&address))
    }

    pub(crate) fn image_virtual(&self, address: PhysAddr) -> Option<VirtAddr> {
        let vaddr = VirtAddr(self.image.start) + (address - self.physical_start());
        self.image.contains(&vaddr.0).then_some(vaddr)
    }

    pub fn btf(&self) -> &Btf {
        &self.btf
    }

    /// Lists the symbols, types and fields that linger has needed so far and that this kernel lacks.
    /// Each may have made an answer unknown or incomplete.
    ///
    /// A name that only some versions or configurations have is not listed, unless the kernel lacks
    /// all of its alternatives too.
    pub fn lacks(&self) -> Vec<&'static str> {
        let lacking = self.lacking.lock().unwrap_or_else(PoisonError::into_inner);
        lacking.iter().copied().collect()
    }

    /// Passes on what a look-up has found. If that is nothing, [`Self::lacks`] will list `name`.
    pub(crate) fn needed<T>(&self, name: &'static str, found: Option<T>) -> Option<T> {
        if found.is_none() {
            (self.lacking.lock().unwrap_or_else(PoisonError::into_inner)).insert(name);
        }
        found
    }

    pub(crate) fn symbols(&self) -> &Symbols {
        &self.symbols
    }

    pub(crate) fn field(&self, path: &'static str) -> Option<Field> {
        self.needed(path, self.optional_field(path))
    }

    fn optional_field(&self, path: &'static str) -> Option<Field> {
        self.fields.get(path, |path| self.btf.field(path))
    }

    pub(crate) fn has_field(&self, path: &'static str) -> bool {
        self.optional_field(path).is_some()
    }

    /// Picks this kernel's name for a member that has been renamed. If it has neither, the result is
    /// the `new` name, whose look-up then fails.
    pub(crate) fn either_field(&self, old: &'static str, new: &'static str) -> &'static str {
        if self.has_field(old) { old } else { new }
    }

    pub(crate) fn offset_of(&self, path: &'static str) -> Option<u64> {
        Some(self.field(path)?.offset)
    }

    pub(crate) fn size_of(&self, name: &'static str) -> Option<u64> {
        let look_up = |name: &str| self.btf.size_of(name).filter(|&size| size > 0);
        self.needed(name, self.sizes.get(name, look_up))
    }

    pub(crate) fn constant(&self, name: &'static str) -> Option<u64> {
        self.needed(name, self.optional_constant(name))
    }

    pub(crate) fn optional_constant(&self, name: &'static str) -> Option<u64> {
        self.constants.get(name, |name| self.btf.constant(name))
    }

    pub(crate) fn address_of(&self, name: &'static str) -> Option<VirtAddr> {
        self.needed(name, self.optional_address(name))
    }

    pub(crate) fn optional_address(&self, name: &'static str) -> Option<VirtAddr> {
        let look_up = |name: &str| Some(VirtAddr(self.symbol(name)?.start));
        self.addresses.get(name, look_up)
    }

    pub(crate) fn has_symbol(&self, name: &'static str) -> bool {
        self.optional_address(name).is_some()
    }

    /// Like [`Self::either_field`], for a symbol.
    pub(crate) fn either_symbol(&self, old: &'static str, new: &'static str) -> &'static str {
        if self.has_symbol(old) { old } else { new }
    }

    /// See [`Btf::parameter`]. A failure is not recorded.
    pub(crate) fn optional_parameter(&self, pattern: &'static str) -> Option<usize> {
        (self.parameters).get(pattern, |pattern| self.btf.parameter(pattern))
    }
}

/// Reads kallsyms. A table that misplaces the start of the code has been decoded wrongly.
fn embedded_symbols(elf: &ElfFile64<LittleEndian>) -> Option<Symbols> {
    let rodata = elf.section_by_name(".rodata")?;
    let symbols = kallsyms::parse(rodata.data().ok()?, rodata.address())?;
    let text = elf.section_by_name(".text")?.address();
    let is_at_text = |name| symbols.named(name).is_some_and(|it| it.start == text);
    (is_at_text("_text") || is_at_text("_stext")).then_some(symbols)
}

fn symbol_table(elf: &ElfFile64<LittleEndian>) -> Option<Symbols> {
    elf.symbol_table()?;
    let mut symbols = SymbolsBuilder::default();
    // Symbols with a size go first, so that a function is not named after a linker symbol at the
    // same address.
    for sized in [true, false] {
        for symbol in elf.symbols().filter(|s| (s.size() > 0) == sized) {
            let names_memory = !matches!(symbol.kind(), SymbolKind::File | SymbolKind::Section)
                && (symbol.section_index().is_some() || VirtAddr(symbol.address()).is_kernel());
            if let (true, Ok(name)) = (names_memory, symbol.name()) {
                symbols.add(name, symbol.address(), sized.then(|| symbol.size()));
            }
        }
    }
    Some(symbols.finish())
}
