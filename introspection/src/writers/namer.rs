//! Turns code addresses into functions and source lines.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use gimli::{Dwarf, EndianArcSlice, LittleEndian, SectionId};
use linger_records::{CodeFile, FileAddress, Frame};
use object::{CompressionFormat, Object, ObjectKind, ObjectSection};
use rustc_hash::FxHashMap;

use super::debug_links::{DebugContents, describe_code};
use super::objects::{Code, CodeAddress, CodeObjects, Elf, ObjectId, Program};
use super::{elf_symbols, module_files};
use crate::Kernel;
use crate::symbols::Symbols;

const MAX_SECTION_SIZE: u64 = 1 << 30;

type Lines = addr2line::Context<EndianArcSlice<LittleEndian>>;

/// The functions and source lines of one file.
#[derive(Default)]
pub struct DebugTables {
    functions: Symbols,
    lines: Option<Lines>,
    /// This is set if the guest lacks all or a part of the file's DWARF.
    unresolved: Option<CodeFile>,
}

impl DebugTables {
    /// Reads a program or its debug file, with the supplement that `dwz` has made for it.
    pub fn new(bytes: &[u8], supplement: Option<&[u8]>) -> Option<Self> {
        let elf = Elf::parse(bytes).ok()?;
        Some(Self {
            functions: elf_symbols::functions_of_debug_file(&elf),
            lines: lines_with(&elf, supplement),
            unresolved: None,
        })
    }

    /// The source files in the line tables, with the same paths as frames have.
    pub fn source_files(&self) -> BTreeSet<String> {
        let ranges = self
            .lines
            .iter()
            .flat_map(|it| it.find_location_range(0, u64::MAX));
        let files =
            BTreeSet::from_iter(ranges.flatten().filter_map(|(.., location)| location.file));
        (files.into_iter().map(|it| short_path(it).into())).collect()
    }

    /// Gives the frames that replace an unresolved one. A name that it has stays, since the symbol
    /// that a library exports, such as `memcpy`, is the one that its users know.
    pub fn rename(&self, frame: &Frame) -> Vec<Frame> {
        let Some(FileAddress { offset, .. }) = frame.unresolved else {
            return vec![frame.clone()];
        };
        let known = Some(frame.function.clone()).filter(|it| !it.contains("+0x"));
        let symbol = known.or_else(|| Some(demangle(self.functions.at(offset)?.name)));
        let unnamed = Frame {
            function: offset_name(&frame.object, offset),
            // A symbol table alone leaves the lines to a better file.
            unresolved: frame.unresolved.filter(|_| self.lines.is_none()),
            ..frame.clone()
        };
        self.frames(Some(offset), symbol, &unnamed)
    }

    /// Fills in what the tables know of `address`. `symbol` names the outermost function.
    fn frames(&self, address: Option<u64>, symbol: Option<String>, unnamed: &Frame) -> Vec<Frame> {
        let mut locations = (self.lines.iter().zip(address))
            .flat_map(|(lines, address)| locations(lines, address))
            .collect::<Vec<_>>();
        let outermost = locations.pop().unwrap_or_default();
        let frame = |function: Option<String>, source, is_inlined| Frame {
            function: function.unwrap_or_else(|| unnamed.function.clone()),
            source,
            is_inlined,
            ..unnamed.clone()
        };
        let inlined = (locations.into_iter()).map(|it| frame(it.function, it.source, true));
        let outermost = frame(symbol.or(outermost.function), outermost.source, false);
        inlined.chain([outermost]).collect()
    }
}

fn offset_name(object: &str, offset: u64) -> String {
    format!(
        "{}+{offset:#x}",
        object.rsplit('/').next().unwrap_or_default()
    )
}

/// Names the addresses that one [`super::Contexts`] has collected. It reads a file's tables when it
/// first needs them.
pub struct Namer {
    kernel: Arc<Kernel>,
    module_folders: Vec<PathBuf>,
    tables: FxHashMap<ObjectId, DebugTables>,
}

impl Namer {
    pub fn new(kernel: Arc<Kernel>) -> Self {
        Self {
            kernel,
            module_folders: Vec::new(),
            tables: FxHashMap::default(),
        }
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
                Code::Program(program) => program_tables(&object.name, program),
                Code::Module { .. } => {
                    module_tables(&object.name, &self.module_folders).unwrap_or_default()
                }
                _ => DebugTables::default(),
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
        let symbol = symbols.at(address.offset).map(|it| demangle(it.name));
        let unnamed = Frame {
            function: offset_name(&object.name, address.offset.wrapping_sub(base)),
            object: object.name.clone(),
            unresolved: tables.unresolved.as_ref().map(|file| FileAddress {
                file: file.key,
                offset: address.offset,
            }),
            ..Frame::default()
        };
        tables.frames(in_dwarf, symbol, &unnamed)
    }

    /// The files of all the unresolved frames so far, sorted by path.
    pub fn unresolved_files(&self) -> Vec<CodeFile> {
        let mut files = Vec::from_iter(self.tables.values().filter_map(|it| it.unresolved.clone()));
        files.sort_by(|a, b| (&a.path, a.key).cmp(&(&b.path, b.key)));
        files.dedup();
        files
    }
}

fn program_tables(path: &str, program: &Program) -> DebugTables {
    let elf = Elf::parse(&program.bytes[..]).ok();
    let debug_file = (program.debug_bytes.as_deref()).and_then(|bytes| Elf::parse(bytes).ok());
    let supplement = program.supplement_bytes.as_deref();
    let mut files = debug_file.iter().chain(&elf);
    let found = files.find_map(|it| Some((it, lines_with(it, supplement)?)));
    let is_complete = (found.as_ref())
        .is_some_and(|it| supplement.is_some() || DebugContents::of(it.0).supplement.is_none());
    DebugTables {
        functions: elf_symbols::functions(program, debug_file.as_ref()),
        lines: found.map(|it| it.1),
        unresolved: (!is_complete && path.starts_with('/'))
            .then(|| describe_code(path, &program.bytes))
            .flatten(),
    }
}

fn module_tables(name: &str, folders: &[PathBuf]) -> Option<DebugTables> {
    let bytes = module_files::find(folders, name)?;
    let elf = Elf::parse(&bytes[..]).ok()?;
    Some(DebugTables {
        functions: module_files::functions(&elf),
        lines: lines(&elf),
        unresolved: None,
    })
}

fn lines(elf: &Elf) -> Option<Lines> {
    lines_with(elf, None)
}

fn lines_with(elf: &Elf, supplement: Option<&[u8]>) -> Option<Lines> {
    let mut dwarf = dwarf(elf)?;
    // A supplement may hold nothing but strings.
    if let Some(shared) = supplement.and_then(|it| sections(&Elf::parse(it).ok()?)) {
        dwarf.set_sup(shared);
    }
    Lines::from_dwarf(dwarf).ok()
}

pub(super) fn dwarf(elf: &Elf) -> Option<Dwarf<EndianArcSlice<LittleEndian>>> {
    DebugContents::of(elf).has_dwarf.then(|| sections(elf))?
}

fn sections(elf: &Elf) -> Option<Dwarf<EndianArcSlice<LittleEndian>>> {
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
    let in_gnu_style = || elf.section_by_name(&name.replacen(".debug", ".zdebug", 1));
    let section = elf.section_by_name(name).or_else(in_gnu_style)?;
    let section = section.compressed_data().ok()?;
    let limit = section.uncompressed_size.min(MAX_SECTION_SIZE);
    match section.format {
        CompressionFormat::None => Some(section.data.into()),
        CompressionFormat::Zlib => {
            let bytes = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(
                section.data,
                limit as usize,
            );
            bytes.ok().map(Arc::from)
        }
        CompressionFormat::Zstandard => {
            let (mut rest, mut bytes) = (section.data, Vec::new());
            // A linker that compresses in parallel writes several frames.
            while !rest.is_empty() && (bytes.len() as u64) < limit {
                let frame = ruzstd::decoding::StreamingDecoder::new(&mut rest).ok()?;
                (frame
                    .take(limit - bytes.len() as u64)
                    .read_to_end(&mut bytes))
                .ok()?;
            }
            Some(bytes.into())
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
