//! Exports the guest's code to the host, and writes the commands that load its symbols into gdb.

mod folder;
mod kernel;

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use linger_emulator::conversation::Order;
use linger_introspection::{LoadedModule, MappedFile, Mapping, Process};

use crate::replay::{Replay, ask};
use crate::{Error, Result};
use folder::{Folder, plain_name};

/// The guest decides how much is mapped, and each export takes room on the host's disk.
const MAX_EXPORTED_BYTES: u64 = 4 << 30;
const MAX_VDSO_BYTES: u64 = 1 << 20;
const AT_SYSINFO_EHDR: u64 = 33;

/// Is given a file's path in the guest and its contents. It gives the host's path of the separate
/// debug file, followed by those of the files that this refers to.
pub type FindDebugFiles<'a> = &'a dyn Fn(&str, &[u8]) -> Vec<PathBuf>;

/// What the host has to offer besides the guest's own files.
#[derive(Clone, Copy)]
pub struct HostFiles<'a> {
    pub vmlinux: &'a Path,
    pub find_debug_files: FindDebugFiles<'a>,
}

#[derive(Clone, PartialEq)]
struct SymbolFile {
    path: PathBuf,
    /// The arguments of `add-symbol-file` that say where it is loaded.
    placement: String,
    is_program: bool,
}

struct Exported {
    path: PathBuf,
    segments: Vec<(Range<u64>, u64)>,
}

pub(crate) struct Symbols<'a> {
    folder: Folder,
    host: HostFiles<'a>,
    /// A file that is not ELF has `None`.
    exported: BTreeMap<MappedFile, Option<Exported>>,
    exported_bytes: u64,
    /// The files that gdb has been told to load, for user space and for the kernel's parts.
    of_process: Vec<SymbolFile>,
    of_kernel: HashMap<Option<LoadedModule>, Vec<SymbolFile>>,
}

impl<'a> Symbols<'a> {
    pub fn new(folder: &Path, host: HostFiles<'a>) -> Self {
        Self {
            folder: Folder::new(folder),
            host,
            exported: BTreeMap::new(),
            exported_bytes: 0,
            of_process: Vec::new(),
            of_kernel: HashMap::new(),
        }
    }

    /// The commands that must come before all others.
    pub fn settings(&self) -> String {
        let root = self.folder.debug_root();
        format!(
            "set auto-load off\nset debug-file-directory {}:/usr/lib/debug\n",
            root.display()
        )
    }

    /// Gives the commands that replace the last process's symbols with those of this one.
    pub fn load_process(&mut self, replay: &mut Replay, process: &Process) -> Result<String> {
        let mut wanted = Vec::new();
        for mapping in process.mappings.iter().filter(|it| it.is_executable) {
            let file = self.symbol_file(replay, process, mapping)?;
            wanted.extend(file.filter(|it| !wanted.contains(it)));
        }
        let old = std::mem::replace(&mut self.of_process, wanted);
        let gone = old.iter().filter(|it| !self.of_process.contains(it));
        let new = self.of_process.iter().filter(|it| !old.contains(it));
        Ok(gone
            .map(SymbolFile::unload)
            .chain(new.map(SymbolFile::load))
            .collect())
    }

    pub fn has_kernel(&self) -> bool {
        !self.of_kernel.is_empty()
    }

    /// Gives the commands that bring gdb up to date with the kernel and its modules.
    pub fn load_kernel(&mut self, replay: &mut Replay) -> Result<String> {
        let modules = ask!(replay, Order::Modules, Modules).unwrap_or_default();
        let parts = Vec::from_iter([None].into_iter().chain(modules.into_iter().map(Some)));
        let gone = self.of_kernel.extract_if(|part, _| !parts.contains(part));
        let mut commands = String::from_iter(gone.flat_map(|it| it.1).map(|it| it.unload()));
        for part in parts {
            if !self.of_kernel.contains_key(&part) {
                let files = self.kernel_files(replay, &part)?;
                commands.extend(files.iter().map(SymbolFile::load));
                self.of_kernel.insert(part, files);
            }
        }
        Ok(commands)
    }

    /// A file with DWARF comes first, because gdb takes the first rule that it finds for a frame.
    fn kernel_files(
        &mut self,
        replay: &mut Replay,
        part: &Option<LoadedModule>,
    ) -> Result<Vec<SymbolFile>> {
        let Some(code) = ask!(replay, Order::KernelCode(part.clone()), KernelCode) else {
            return Ok(Vec::new());
        };
        let name = part.as_ref().map_or("kernel", |it| &it.name);
        let file = |path, placement| SymbolFile {
            path,
            placement,
            is_program: false,
        };
        let mut files = Vec::new();
        if let Some(module) = &code.module_file {
            let sections = module.sections.iter();
            let placement = sections.map(|(name, at)| format!("-s {} {at:#x} ", plain_name(name)));
            let path = self.folder.add(&format!("{name}.ko"), &module.bytes)?;
            files.push(file(path, placement.collect()));
        } else if part.is_none() && code.symbols.is_empty() {
            files.push(file(self.host.vmlinux.to_owned(), String::new()));
        }
        let made = self.folder.add(name, &kernel::symbol_file(&code))?;
        files.push(file(made, String::new()));
        Ok(files)
    }

    fn symbol_file(
        &mut self,
        replay: &mut Replay,
        process: &Process,
        mapping: &Mapping,
    ) -> Result<Option<SymbolFile>> {
        let (extent, pid) = (mapping.extent.clone(), process.pid);
        let Some(file) = mapping.file.clone().or_else(|| vdso(process, mapping)) else {
            return Ok(None);
        };
        if !self.exported.contains_key(&file)
            && self.exported_bytes.saturating_add(file.size) <= MAX_EXPORTED_BYTES
        {
            let address = extent.start;
            let contents = match mapping.file {
                Some(_) => ask!(replay, Order::MappedFile { pid, address }, Memory),
                None => Some(replay.read(pid, extent.clone(), false)?),
            };
            let exported = self.export(replay, &file.path, &contents.unwrap_or_default().bytes)?;
            self.exported.insert(file.clone(), exported);
        }
        let Some(Some(exported)) = self.exported.get(&file) else {
            return Ok(None);
        };
        // Segments may share a page of the file. The mapping is that of the one that fills most of it.
        let end = mapping.offset.saturating_add(extent.end - extent.start);
        let overlap =
            |it: &Range<u64>| it.end.min(end).saturating_sub(it.start.max(mapping.offset));
        let segment = exported.segments.iter().max_by_key(|it| overlap(&it.0));
        Ok(segment.map(|(offsets, address)| {
            let wanted = address
                .wrapping_add(mapping.offset)
                .wrapping_sub(offsets.start);
            SymbolFile {
                path: exported.path.clone(),
                placement: format!("-o {:#x}", extent.start.wrapping_sub(wanted)),
                is_program: file.is_program,
            }
        }))
    }

    fn export(
        &mut self,
        replay: &mut Replay,
        guest_path: &str,
        elf: &[u8],
    ) -> Result<Option<Exported>> {
        let Some(segments) = folder::segments(elf) else {
            return Ok(None);
        };
        let path = self.folder.add(guest_path, elf)?;
        self.exported_bytes += elf.len() as u64;
        let mut found = (self.host.find_debug_files)(guest_path, elf).into_iter();
        if let Some(debug_file) = found.next() {
            self.folder.link_debug_file(elf, &path, &debug_file)?;
        } else if let Some(name) = folder::build_id_path(elf)
            && let Some(own) = ask!(
                replay,
                Order::File(format!("/usr/lib/debug/{name}")),
                Memory
            )
        {
            let debug_file = self.folder.add(&name, &own.bytes)?;
            self.exported_bytes += own.bytes.len() as u64;
            self.folder.link_debug_file(elf, &path, &debug_file)?;
        }
        for other in found {
            let contents = fs::read(&other).unwrap_or_default();
            self.folder.link_debug_file(&contents, &path, &other)?;
        }
        Ok(Some(Exported { path, segments }))
    }
}

/// Describes the mapping as a file, if it is the vDSO.
fn vdso(process: &Process, mapping: &Mapping) -> Option<MappedFile> {
    let (start, size) = (
        mapping.extent.start,
        mapping.extent.end - mapping.extent.start,
    );
    let is_named = |width: usize| {
        let entry = [AT_SYSINFO_EHDR, start]
            .map(|it| it.to_le_bytes()[..width].to_vec())
            .concat();
        process.auxv.chunks(2 * width).any(|it| it == entry)
    };
    let width = if start >> 32 == 0 { 4 } else { 8 };
    (is_named(width) && size <= MAX_VDSO_BYTES).then(|| MappedFile {
        path: format!("vdso{}.so", 8 * width),
        inode: 0,
        size,
        is_program: false,
    })
}

impl SymbolFile {
    fn load(&self) -> String {
        let command = if self.is_program {
            "symbol-file"
        } else {
            "add-symbol-file"
        };
        quietly(&format!(
            "{command} {} {}",
            quoted(&self.path),
            self.placement
        ))
    }

    fn unload(&self) -> String {
        format!("remove-symbol-file {}\n", quoted(&self.path))
    }
}

/// Makes a line of a script from a command, and hides what the command prints.
pub(crate) fn quietly(command: &str) -> String {
    format!("pipe {command} | cat > /dev/null\n")
}

/// Writes a path of the host as an argument of a gdb command.
pub(crate) fn quoted(path: &Path) -> String {
    format!(
        "\"{}\"",
        path.to_string_lossy()
            .replace('\\', r"\\")
            .replace('"', "\\\"")
    )
}

/// Exports a process's program and libraries into `folder`. Gives the gdb script that loads them.
pub fn export_code(
    replay: &mut Replay,
    process: &Process,
    folder: &Path,
    host: HostFiles,
) -> Result<PathBuf> {
    let mut symbols = Symbols::new(folder, host);
    let commands =
        symbols.settings() + "set auto-solib-add off\n" + &symbols.load_process(replay, process)?;
    let script = folder.join("symbols.gdb");
    fs::write(&script, commands).map_err(|cause| Error::Host("write the script for gdb", cause))?;
    Ok(script)
}
