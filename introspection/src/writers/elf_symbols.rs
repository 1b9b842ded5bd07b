//! Collects a program's functions from all of its symbol tables.

use object::elf::{STT_FUNC, STT_GNU_IFUNC};
use object::{Object, ObjectSection, ObjectSymbol};

use super::call_frames::CallFrames;
use super::go_functions::go_functions;
use super::objects::{Elf, Program};
use crate::bytes::Bytes;
use crate::symbols::{Symbols, SymbolsBuilder};

const MAX_MINI_DEBUG_SIZE: usize = 1 << 26;
const MAX_RESOLVER_SIZE: u64 = 1 << 12;

struct Function {
    name: String,
    address: u64,
    size: u64,
    is_local: bool,
}

/// Merges the functions in the program, in its separate debug file and in its MiniDebugInfo.
pub fn functions(program: &Program, debug_file: Option<&Elf>) -> Symbols {
    let elf = Elf::parse(&program.bytes[..]).ok();
    let mini_debug = elf.as_ref().and_then(mini_debug_file);
    let mini_debug = mini_debug
        .as_deref()
        .and_then(|bytes| Elf::parse(bytes).ok());
    let mut functions = Vec::new();
    for file in [elf.as_ref(), debug_file, mini_debug.as_ref()]
        .into_iter()
        .flatten()
    {
        functions.extend(of_type(file, STT_FUNC));
    }
    if let Some((elf, call_frames)) = elf.as_ref().zip(program.call_frames.as_ref()) {
        for resolver in of_type(elf, STT_GNU_IFUNC) {
            functions.extend(variants(elf, call_frames, &resolver).unwrap_or_default());
        }
    }
    let mut symbols = by_preference(functions);
    for (name, address) in elf.iter().flat_map(go_functions) {
        symbols.add(name, address, None);
    }
    symbols.finish()
}

/// The functions in a separate debug file.
pub fn functions_of_debug_file(elf: &Elf) -> Symbols {
    by_preference(of_type(elf, STT_FUNC)).finish()
}

fn by_preference(mut functions: Vec<Function>) -> SymbolsBuilder {
    // Among aliases, prefer the name that a programmer would have written.
    functions.sort_by_cached_key(|function| {
        let name = &function.name;
        let underscores = name.len() - name.trim_start_matches('_').len();
        (underscores, function.is_local, name.len(), name.clone())
    });
    let mut symbols = SymbolsBuilder::default();
    for function in functions {
        symbols.add(&function.name, function.address, Some(function.size));
    }
    symbols
}

/// Gives the name and the address of each variant of the IFUNCs whose names are wanted.
pub fn variants_of(
    program: &Program,
    elf: &Elf,
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<(String, u64)> {
    let resolvers = of_type(elf, STT_GNU_IFUNC)
        .into_iter()
        .filter(|it| is_wanted(&it.name));
    let found = resolvers.filter_map(|it| variants(elf, program.call_frames.as_ref()?, &it));
    found.flatten().map(|it| (it.name, it.address)).collect()
}

pub fn has_type(symbol: &object::Symbol, wanted: object::elf::SymbolType) -> bool {
    matches!(symbol.flags(), object::SymbolFlags::Elf { st_info, .. } if st_info.st_type() == wanted)
}

fn of_type(elf: &Elf, wanted: object::elf::SymbolType) -> Vec<Function> {
    let symbols = elf.symbols().chain(elf.dynamic_symbols());
    let defined = symbols.filter(|s| has_type(s, wanted) && !s.is_undefined());
    let functions = defined
        .filter(|symbol| symbol.size() > 0)
        .filter_map(|symbol| {
            Some(Function {
                // A linker may leave the symbol's version in its name.
                name: symbol.name().ok()?.split("@@").next()?.into(),
                address: symbol.address(),
                size: symbol.size(),
                is_local: symbol.is_local(),
            })
        });
    functions.collect()
}

/// The xz-compressed symbol table that some distributions leave in a stripped file.
pub fn mini_debug_file(elf: &Elf) -> Option<Vec<u8>> {
    let mut compressed = elf.section_by_name(".gnu_debugdata")?.data().ok()?;
    let mut bytes = vec![0; MAX_MINI_DEBUG_SIZE];
    let mut room = &mut bytes[..];
    lzma_rs::xz_decompress(&mut compressed, &mut room).ok()?;
    let size = MAX_MINI_DEBUG_SIZE - room.len();
    bytes.truncate(size);
    Some(bytes)
}

/// Finds the CPU-specific variants of an IFUNC such as `memcpy`, which have no symbols in a
/// stripped libc.
///
/// The IFUNC's resolver loads the address of each variant with `lea disp32(%rip), %reg`.
fn variants(elf: &Elf, call_frames: &CallFrames, resolver: &Function) -> Option<Vec<Function>> {
    const LEA_SIZE: usize = 7;
    let text = elf.section_by_name(".text")?;
    let code = text
        .data_range(resolver.address, resolver.size.min(MAX_RESOLVER_SIZE))
        .ok()??;
    let variants = code
        .windows(LEA_SIZE)
        .enumerate()
        .filter_map(|(offset, bytes)| {
            (matches!(bytes[..2], [0x48 | 0x4c, 0x8d]) && bytes[2] & 0xc7 == 5).then_some(())?;
            let next = resolver.address.wrapping_add((offset + LEA_SIZE) as u64);
            let address = next.wrapping_add_signed(bytes.u32_at(3)?.cast_signed().into());
            let extent = call_frames
                .function(address)
                .filter(|extent| extent.start == address)?;
            Some(Function {
                name: resolver.name.clone(),
                address,
                size: extent.end - address,
                is_local: resolver.is_local,
            })
        });
    Some(variants.collect())
}
