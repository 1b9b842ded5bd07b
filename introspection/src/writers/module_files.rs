//! Finds the source lines of a kernel module in its file on the host.
//!
//! A module's file is not linked yet, so its DWARF has no addresses. Here each section gets its
//! offset in the file as its address, and the guest's addresses are translated through symbols.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use object::elf::{FileHeader64, R_X86_64_32, R_X86_64_64, SectionHeader64};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget,
    SectionKind, pod,
};
use serde::{Deserialize, Serialize};

use super::objects::Elf;
use crate::symbols::{Symbol, Symbols, SymbolsBuilder};

/// Code that the kernel has dropped, such as a module's `init`, is placed at this invalid address.
/// gdb would otherwise lay it over the rest.
const UNMAPPED: u64 = 1 << 62;

/// A module's file with DWARF, and where the guest has loaded it.
#[derive(Serialize, Deserialize)]
pub struct ModuleFile {
    pub bytes: Vec<u8>,
    /// The name and the address of each section that has code, or a symbol to place it by.
    pub sections: Vec<(String, u64)>,
}

impl ModuleFile {
    /// `loaded` are the module's symbols in the guest.
    pub(crate) fn find(folders: &[PathBuf], name: &str, loaded: &Symbols) -> Option<Self> {
        let mut bytes = find(folders, name)?;
        clear_section_addresses(&mut bytes)?;
        let elf = Elf::parse(&bytes[..]).ok()?;
        let mut sections = std::collections::BTreeMap::new();
        for symbol in elf.symbols().filter(|it| it.size() > 0) {
            let section = symbol
                .section_index()
                .and_then(|it| elf.section_by_index(it).ok());
            let extent = symbol.name().ok().and_then(|name| loaded.named(name));
            if let (Some(section), Some(extent)) = (section, extent)
                && extent.end - extent.start == symbol.size()
            {
                let start = extent.start.wrapping_sub(symbol.address());
                sections.insert(section.name().ok()?.to_owned(), start);
            }
        }
        (!sections.is_empty()).then_some(())?;
        for section in elf.sections().filter(|it| it.kind() == SectionKind::Text) {
            let nowhere = UNMAPPED + section.file_range().map_or(0, |it| it.0);
            sections
                .entry(section.name().ok()?.to_owned())
                .or_insert(nowhere);
        }
        let sections = Vec::from_iter(sections);
        Some(Self { bytes, sections })
    }
}

/// The linker may leave an address in a section's header. gdb would then take the file for one that
/// is linked, and relocate its DWARF as if all code were in one section.
fn clear_section_addresses(bytes: &mut [u8]) -> Option<()> {
    let (header, _) = pod::from_bytes::<FileHeader64<LittleEndian>>(bytes).ok()?;
    let (start, count) = (
        header.e_shoff.get(LittleEndian),
        header.e_shnum.get(LittleEndian),
    );
    let table = bytes.get_mut(start as usize..)?;
    let (sections, _) =
        pod::slice_from_bytes_mut::<SectionHeader64<LittleEndian>>(table, count.into()).ok()?;
    sections
        .iter_mut()
        .for_each(|it| it.sh_addr.set(LittleEndian, 0));
    Some(())
}

/// The file of the module `name` that has DWARF. Each folder lists its modules in `modules.order`.
pub(super) fn find(folders: &[PathBuf], name: &str) -> Option<Vec<u8>> {
    folders.iter().find_map(|folder| {
        let order = fs::read_to_string(folder.join("modules.order")).ok()?;
        let is_it = |path: &&Path| {
            (path.file_stem()).is_some_and(|it| it.to_string_lossy().replace('-', "_") == name)
        };
        let bytes = read(&folder.join(order.lines().map(Path::new).find(is_it)?))?;
        Elf::parse(&bytes[..])
            .ok()?
            .section_by_name(".debug_info")?;
        Some(bytes)
    })
}

fn read(path: &Path) -> Option<Vec<u8>> {
    fs::read(path.with_extension("ko")).ok().or_else(|| {
        let packed = fs::read(path.with_extension("ko.zst")).ok()?;
        let mut bytes = Vec::new();
        let mut decoder = ruzstd::decoding::StreamingDecoder::new(&packed[..]).ok()?;
        decoder.read_to_end(&mut bytes).ok().map(|_| bytes)
    })
}

/// Fills in the addresses in `bytes`, which are the contents of the debug section `name`.
pub(super) fn relocate(elf: &Elf, name: &str, bytes: &mut [u8]) {
    for (offset, relocation) in elf
        .section_by_name(name)
        .iter()
        .flat_map(|it| it.relocations())
    {
        let width = match relocation.flags() {
            RelocationFlags::Elf {
                r_type: R_X86_64_64,
            } => 8,
            RelocationFlags::Elf {
                r_type: R_X86_64_32,
            } => 4,
            _ => continue,
        };
        if let RelocationTarget::Symbol(index) = relocation.target()
            && let Some(address) = elf
                .symbol_by_index(index)
                .ok()
                .and_then(|it| address_of(elf, &it))
            && let Some(field) = bytes
                .get_mut(offset as usize..)
                .and_then(|it| it.get_mut(..width))
        {
            field.copy_from_slice(
                &address
                    .wrapping_add_signed(relocation.addend())
                    .to_le_bytes()[..width],
            );
        }
    }
}

/// A symbol in a debug section stands for an offset in that section.
fn address_of<'a>(elf: &Elf<'a>, symbol: &impl ObjectSymbol<'a>) -> Option<u64> {
    let section = elf.section_by_index(symbol.section_index()?).ok()?;
    let start = match section.kind() {
        SectionKind::Text => section.file_range()?.0,
        _ => 0,
    };
    start.checked_add(symbol.address())
}

pub(super) fn functions(elf: &Elf) -> Symbols {
    let mut functions = SymbolsBuilder::default();
    for symbol in elf.symbols().filter(|it| it.size() > 0) {
        if let (Ok(name), Some(address)) = (symbol.name(), address_of(elf, &symbol)) {
            functions.add(name, address, Some(symbol.size()));
        }
    }
    functions.finish()
}

/// Where the instruction at `address` in the guest lies in the file. There is no answer unless the
/// file has as many functions of that name and size as the guest, for it may be of another build.
pub(super) fn translate(loaded: &Symbols, in_file: &Symbols, address: u64) -> Option<u64> {
    let function = loaded.at(address)?;
    let size = |it: &Symbol| it.extent.end - it.extent.start;
    let starts_of_namesakes = |symbols: &Symbols| {
        let namesakes =
            (symbols.iter()).filter(|it| it.name == function.name && size(it) == size(&function));
        Vec::from_iter(namesakes.map(|it| it.extent.start))
    };
    let (ours, theirs) = (starts_of_namesakes(loaded), starts_of_namesakes(in_file));
    let index = ours.iter().position(|&it| it == function.extent.start)?;
    (ours.len() == theirs.len()).then(|| theirs[index] + (address - function.extent.start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn symbols(functions: &[(&str, u64, u64)]) -> Symbols {
        let mut symbols = SymbolsBuilder::default();
        for &(name, address, size) in functions {
            symbols.add(name, address, Some(size));
        }
        symbols.finish()
    }

    #[test]
    fn namesakes_keep_their_order_and_another_build_gives_no_line() {
        let loaded = symbols(&[("a", 1000, 8), ("b", 1008, 4), ("a", 1016, 8)]);
        let same = symbols(&[("a", 64, 8), ("b", 72, 4), ("a", 80, 8)]);
        assert_eq!(
            [1003, 1009, 1019].map(|it| translate(&loaded, &same, it)),
            [67, 73, 83].map(Some)
        );
        let other = symbols(&[("a", 64, 8), ("b", 72, 5)]);
        assert_eq!(
            [1003, 1009].map(|it| translate(&loaded, &other, it)),
            [None, None]
        );
    }
}
