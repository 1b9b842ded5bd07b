//! Turns code addresses into functions and source lines.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use gimli::{Dwarf, EndianArcSlice, LittleEndian, SectionId};
use linger_records::Frame;
use object::{CompressionFormat, Object, ObjectKind, ObjectSection};
use rustc_hash::FxHashMap;

use super::objects::{Code, CodeAddress, CodeObjects, Elf, ObjectId, Program, debug_path};
use super::{elf_symbols, module_files};
use crate::Kernel;
use crate::symbols::Symbols;

const MAX_SECTION_SIZE: u64 = 1 << 30;

type Lines = addr2line::Context<EndianArcSlice<LittleEndian>>;

#[derive(Default)]
struct Tables {
    functions: Symbols,
    lines: Option<Lines>,
}

/// Names the addresses that one [`super::Contexts`] has collected. It reads a file's tables when it
/// first needs them.
pub struct Namer {
    kernel: Arc<Kernel>,
    debug_folders: Vec<PathBuf>,
    module_folders: Vec<PathBuf>,
    tables: FxHashMap<ObjectId, Tables>,
}

impl Namer {
    pub fn new(kernel: Arc<Kernel>) -> Self {
        Self {
            kernel,
            debug_folders: Vec::new(),
            module_folders: Vec::new(),
            tables: FxHashMap::default(),
        }
    }

    /// Adds a directory on the host whose `.build-id` subdirectory is searched for debug files.
    pub fn with_debug_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.debug_folders.push(folder.into());
        self
    }

    /// Takes the source lines of modules from these folders on the host, each of which lists its
    /// modules in `modules.order`.
    pub fn with_module_folders(mut self, folders: &[PathBuf]) -> Self {
        self.module_folders = folders.to_vec();
        self
    }

    /// Takes the kernel's source lines from `vmlinux`, if it has DWARF.
    pub fn with_kernel_dwarf(mut self, vmlinux: &[u8]) -> Self {
        let lines = Elf::parse(vmlinux).ok().as_ref().and_then(lines);
        self.tables.entry(ObjectId::KERNEL).or_default().lines = lines;
        self
    }

    /// Returns the functions that are inlined at `address`, innermost first, and then the function
    /// that contains them.
    pub fn frames(&mut self, objects: &CodeObjects, address: CodeAddress) -> Vec<Frame> {
        if address.object == ObjectId::SCRIPTS {
            return Vec::from_iter(objects.1.get(address.offset as u32).cloned());
        }
        let object = objects.get(address.object);
        let tables = self
            .tables
            .entry(address.object)
            .or_insert_with(|| match &object.code {
                Code::Program(program) => program_tables(program, &self.debug_folders),
                Code::Module { .. } => {
                    module_tables(&object.name, &self.module_folders).unwrap_or_default()
                }
                _ => Tables::default(),
            });
        let (symbols, base) = match &object.code {
            Code::Kernel => (self.kernel.symbols(), 0),
            Code::Module { base, symbols } => (symbols, *base),
            Code::Program(_) | Code::Opaque => (&tables.functions, 0),
        };
        let in_dwarf = match &object.code {
            Code::Module { .. } => {
                module_files::translate(symbols, &tables.functions, address.offset)
            }
            _ => Some(address.offset),
        };
        let mut locations = (tables.lines.iter().zip(in_dwarf))
            .flat_map(|(lines, address)| locations(lines, address))
            .collect::<Vec<_>>();
        let outermost = locations.pop().unwrap_or_default();
        let symbol = symbols
            .at(address.offset)
            .map(|symbol| demangle(symbol.name));
        let frame = |function: Option<String>, source, is_inlined| Frame {
            function: function.unwrap_or_else(|| {
                let file = object.name.rsplit('/').next().unwrap_or_default();
                format!("{file}+{:#x}", address.offset.wrapping_sub(base))
            }),
            object: object.name.clone(),
            source,
            is_inlined,
        };
        let inlined = locations
            .into_iter()
            .map(|location| frame(location.function, location.source, true));
        let function = symbol.or(outermost.function);
        inlined
            .chain([frame(function, outermost.source, false)])
            .collect()
    }
}

fn program_tables(program: &Program, debug_folders: &[PathBuf]) -> Tables {
    let elf = Elf::parse(&program.bytes[..]).ok();
    let from_host = || {
        let path = debug_path(elf.as_ref()?)?;
        let found = debug_folders
            .iter()
            .find_map(|folder| std::fs::read(folder.join(&path)).ok());
        found.map(Cow::Owned)
    };
    let debug_bytes = program
        .debug_bytes
        .as_deref()
        .map(Cow::Borrowed)
        .or_else(from_host);
    let debug_file = debug_bytes
        .as_deref()
        .and_then(|bytes| Elf::parse(bytes).ok());
    Tables {
        functions: elf_symbols::functions(program, debug_file.as_ref()),
        lines: elf.iter().chain(&debug_file).find_map(lines),
    }
}

fn module_tables(name: &str, folders: &[PathBuf]) -> Option<Tables> {
    let bytes = module_files::find(folders, name)?;
    let elf = Elf::parse(&bytes[..]).ok()?;
    Some(Tables {
        functions: module_files::functions(&elf),
        lines: lines(&elf),
    })
}

/// The source files in a program's line tables, with the same paths as its frames have.
pub fn source_files(program: &[u8]) -> BTreeSet<String> {
    let lines = Elf::parse(program).ok().as_ref().and_then(lines);
    let locations = lines
        .iter()
        .flat_map(|it| it.find_location_range(0, u64::MAX))
        .flatten();
    let files = BTreeSet::from_iter(locations.filter_map(|(.., location)| location.file));
    (files.into_iter().map(|it| short_path(it).into())).collect()
}

fn lines(elf: &Elf) -> Option<Lines> {
    Lines::from_dwarf(dwarf(elf)?).ok()
}

pub(super) fn dwarf(elf: &Elf) -> Option<Dwarf<EndianArcSlice<LittleEndian>>> {
    elf.section_by_name(".debug_info")?;
    let load = |id: SectionId| {
        // Location lists and macros are large, and are not needed for line numbers.
        let is_needed = !matches!(
            id,
            SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro
        );
        let mut bytes = is_needed.then(|| section(elf, id.name())).flatten();
        if elf.kind() == ObjectKind::Relocatable
            && let Some(bytes) = bytes.as_mut().and_then(Arc::get_mut)
        {
            module_files::relocate(elf, id.name(), bytes);
        }
        Ok::<_, ()>(EndianArcSlice::new(bytes.unwrap_or_default(), LittleEndian))
    };
    Dwarf::load(load).ok()
}

fn section(elf: &Elf, name: &str) -> Option<Arc<[u8]>> {
    let section = elf.section_by_name(name)?.compressed_data().ok()?;
    match section.format {
        CompressionFormat::None => Some(section.data.into()),
        CompressionFormat::Zlib => {
            let limit = section.uncompressed_size.min(MAX_SECTION_SIZE) as usize;
            let bytes =
                miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(section.data, limit);
            bytes.ok().map(Arc::from)
        }
        _ => None,
    }
}

#[derive(Default)]
struct SourceLocation {
    function: Option<String>,
    source: Option<(String, u32)>,
}

/// The function and source line at `address` for each level of inlining, innermost first.
fn locations(lines: &Lines, address: u64) -> Vec<SourceLocation> {
    let Ok(mut frames) = lines.find_frames(address).skip_all_loads() else {
        return Vec::new();
    };
    let mut locations = Vec::new();
    while let Ok(Some(frame)) = frames.next() {
        locations.push(SourceLocation {
            function: frame
                .function
                .and_then(|name| Some(demangle(&name.raw_name().ok()?))),
            source: frame
                .location
                .and_then(|at| Some((short_path(at.file?).into(), at.line?))),
        });
    }
    locations
}

/// Debian builds its kernels in a folder of its own, whose name then starts every path.
fn short_path(path: &str) -> &str {
    let path = path.trim_start_matches("./");
    let in_debians_build = path.strip_prefix("debian/build/build_");
    let rest = in_debians_build.and_then(|it| it.split_once('/'));
    rest.map_or(path, |(_, rest)| rest.trim_start_matches("./"))
}

pub(super) fn demangle(name: &str) -> String {
    // Compilers add these suffixes to specialised copies of a function. They are removed because
    // they differ from build to build.
    const CLONES: [&str; 6] = [
        ".isra.",
        ".part.",
        ".constprop.",
        ".cold",
        ".lto_priv.",
        ".llvm.",
    ];
    let end = CLONES.iter().filter_map(|mark| name.find(mark)).min();
    let name = &name[..end.unwrap_or(name.len())];
    // Only mangled names are demangled, because a short C name can also be a mangled C++ type: `f`
    // would become `float`.
    match name.starts_with("_Z") || name.starts_with("_R") {
        true => addr2line::demangle_auto(name.into(), None).into_owned(),
        false => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_starts_at_the_top_of_the_source() {
        for path in [
            "././fs/pipe.c",
            "debian/build/build_amd64_none_amd64/fs/pipe.c",
        ] {
            assert_eq!(short_path(path), "fs/pipe.c");
        }
    }

    #[test]
    fn rust_and_cpp_are_demangled_and_c_is_not() {
        assert_eq!(
            demangle("_ZN4core3ptr5write17h0123456789abcdefE"),
            "core::ptr::write"
        );
        assert_eq!(demangle("_RNvCs1234_5vault6unlock"), "vault::unlock");
        assert_eq!(
            demangle("_ZN5Vault6unlockEPKc"),
            "Vault::unlock(char const*)"
        );
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("tty_write.part.0.isra.1"), "tty_write");
    }
}
