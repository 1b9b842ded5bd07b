//! Describes the running kernel and its modules: their symbols, and how to unwind their frames.

use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Debuggee;
use crate::machine::PAGE_SIZE;
use crate::writers::{FrameRule, ModuleFile, frame_rules};
use crate::{PhysAddr, VirtAddr};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LoadedModule {
    pub name: String,
    /// The address of its `struct module`.
    pub address: u64,
    pub text: Range<u64>,
}

/// The kernel's image, or one module.
#[derive(Serialize, Deserialize)]
pub struct KernelCode {
    pub text: Range<u64>,
    /// This is empty if a file with DWARF has the symbols.
    pub symbols: Vec<(String, Range<u64>)>,
    /// Each rule holds from its address to that of the next. There is none where a stack ends.
    pub frame_rules: Vec<(u64, Option<FrameRule>)>,
    pub module_file: Option<ModuleFile>,
}

/// What a reader of the machine's core needs to find its way.
#[derive(Serialize, Deserialize)]
pub struct KernelLayout {
    /// The virtual address of the first byte of RAM.
    pub direct_map: u64,
    pub image: Range<u64>,
    pub image_physical: u64,
    /// The text of the core's note `VMCOREINFO`.
    pub vmcoreinfo: Vec<u8>,
    pub has_dwarf: bool,
}

impl Debuggee<'_> {
    pub fn modules(&self) -> Vec<LoadedModule> {
        let guest = &self.guest;
        let describe = |module| {
            let text = guest.module_extents(module).next()?;
            Some(LoadedModule {
                name: guest.module_name(module)?,
                address: module.0,
                text: text.start.0..text.end.0,
            })
        };
        let modules = guest.modules().unwrap_or_default();
        modules.into_iter().filter_map(describe).collect()
    }

    pub fn kernel_code(&self) -> Option<KernelCode> {
        let kernel = self.guest.kernel;
        let symbols = kernel.symbols().iter().filter(|_| !kernel.has_dwarf);
        Some(KernelCode {
            text: kernel.address_of("_stext")?.0..kernel.address_of("_etext")?.0,
            symbols: Vec::from_iter(symbols.map(|it| (it.name.to_owned(), it.extent))),
            frame_rules: frame_rules(&self.guest, None).unwrap_or_default(),
            module_file: None,
        })
    }

    /// `folders` are those on the host that may hold the module's file.
    pub fn module_code(&self, module: &LoadedModule, folders: &[PathBuf]) -> Option<KernelCode> {
        let address = VirtAddr(module.address);
        let loaded = self.guest.module_symbols(address)?;
        let module_file = ModuleFile::find(folders, &module.name, &loaded);
        let symbols = loaded.iter().filter(|_| module_file.is_none());
        Some(KernelCode {
            text: module.text.clone(),
            symbols: Vec::from_iter(symbols.map(|it| (it.name.to_owned(), it.extent))),
            frame_rules: frame_rules(&self.guest, Some(address)).unwrap_or_default(),
            module_file,
        })
    }

    pub fn kernel_layout(&self) -> Option<KernelLayout> {
        let kernel = self.guest.kernel;
        let image = kernel.address_of("_text")?.0..kernel.address_of("_end")?.0;
        Some(KernelLayout {
            direct_map: self.guest.direct_address(PhysAddr(0)).0,
            image_physical: kernel.image_physical(image.start)?,
            image,
            vmcoreinfo: self.own_vmcoreinfo().or_else(|| self.least_vmcoreinfo())?,
            has_dwarf: kernel.has_dwarf,
        })
    }

    fn own_vmcoreinfo(&self) -> Option<Vec<u8>> {
        let guest = &self.guest;
        let size = guest.word(guest.kernel.optional_address("vmcoreinfo_size")?)?;
        let start = guest.follow(guest.kernel.optional_address("vmcoreinfo_data")?)?;
        let mut text = vec![0; size.min(PAGE_SIZE) as usize];
        guest.read(start, &mut text)?;
        Some(text).filter(|it| !it.is_empty())
    }

    /// A kernel that cannot dump itself keeps no such text. These are the lines that drgn reads.
    fn least_vmcoreinfo(&self) -> Option<Vec<u8>> {
        let (guest, kernel) = (&self.guest, self.guest.kernel);
        let names = kernel.address_of("init_uts_ns")?;
        let release = guest.string(guest.member(names, "uts_namespace.name.release")?)?;
        let page_tables = kernel.address_of("init_top_pgt")?.0;
        let text = format!(
            "OSRELEASE={release}\nPAGESIZE={PAGE_SIZE}\nSYMBOL(swapper_pg_dir)={page_tables:x}\n\
             KERNELOFFSET=0\nNUMBER(phys_base)=0\nNUMBER(pgtable_l5_enabled)=0\n"
        );
        Some(text.into_bytes())
    }
}
