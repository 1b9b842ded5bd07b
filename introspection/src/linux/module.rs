//! Reads the names, memory and symbols of loaded kernel modules.

use std::ops::Range;

use object::elf::{STT_FUNC, STT_OBJECT, Sym64};
use object::{LittleEndian, pod};

use super::Guest;
use crate::VirtAddr;
use crate::symbols::{Symbols, SymbolsBuilder};

const MAX_SYMBOLS: u64 = 1 << 17;

impl Guest<'_> {
    pub fn modules(&self) -> Option<Vec<VirtAddr>> {
        // Only a kernel with CONFIG_MODULES has this function.
        self.kernel.optional_address("__module_address")?;
        self.list(self.kernel.address_of("modules")?, "module.list")
    }

    pub fn module_name(&self, module: VirtAddr) -> Option<String> {
        self.string(self.member(module, "module.name")?)
    }

    /// The ranges of a module's memory, starting with its text.
    pub fn module_extents(&self, module: VirtAddr) -> impl Iterator<Item = Range<VirtAddr>> {
        let has_layouts = self.kernel.has_field("module.core_layout");
        let count = match has_layouts {
            true => Some(2),
            false => self.kernel.constant("MOD_MEM_NUM_TYPES"),
        };
        (0..count.unwrap_or(0)).filter_map(move |index| {
            let (part, base, size) = if has_layouts {
                let path = ["module.core_layout", "module.init_layout"][index as usize];
                let part = self.member(module, path)?;
                (part, "module_layout.base", "module_layout.size")
            } else {
                let parts = self.member(module, "module.mem")?;
                let part = self.element(parts, "module_memory", index)?;
                (part, "module_memory.base", "module_memory.size")
            };
            let start = self.pointer(part, base)?;
            Some(start..start + self.get(part, size)?)
        })
    }

    pub fn module_at(&self, address: VirtAddr) -> Option<VirtAddr> {
        let holds = |&module: &VirtAddr| self.module_extents(module).any(|e| e.contains(&address));
        self.modules()?.into_iter().find(holds)
    }

    pub fn module_symbols(&self, module: VirtAddr) -> Option<Symbols> {
        let tables = self.pointer(module, "module.kallsyms")?;
        let names = self.pointer(tables, "mod_kallsyms.strtab")?;
        let count = self
            .get(tables, "mod_kallsyms.num_symtab")?
            .min(MAX_SYMBOLS) as usize;
        let mut words = vec![0u64; count * size_of::<Sym64<LittleEndian>>() / 8];
        let bytes = pod::bytes_of_slice_mut(&mut words);
        self.read(self.pointer(tables, "mod_kallsyms.symtab")?, bytes)?;
        let mut symbols = SymbolsBuilder::default();
        for symbol in pod::slice_from_all_bytes::<Sym64<LittleEndian>>(bytes).ok()? {
            let size = symbol.st_size.get(LittleEndian);
            if size > 0
                && [STT_FUNC, STT_OBJECT].contains(&symbol.st_type())
                && let Some(name) = self.string(names + symbol.st_name.get(LittleEndian).into())
            {
                symbols.add(&name, symbol.st_value.get(LittleEndian), Some(size));
            }
        }
        Some(symbols.finish())
    }
}
