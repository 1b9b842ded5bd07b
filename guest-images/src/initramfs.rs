//! The initramfs: busybox, a script, and the modules for the machine's disks and network card.
//!
//! Nothing in it is compressed, because decompressing it would slow every boot.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use cpio::NewcBuilder;
use linger_build_cache::{Apt, Cache, IoContext, Key, Result, Stage, files};
use object::{Object, ObjectSection};

use crate::kernel::Kernel;

const INIT: &str = include_str!("../scripts/initramfs-init.sh");

/// The file extensions that a module can have, each with the command that decompresses it.
const DECOMPRESSORS: [(&str, &[&str]); 4] = [
    ("ko", &["cat"]),
    ("ko.gz", &["gzip", "-dc"]),
    ("ko.xz", &["xz", "-dc"]),
    ("ko.zst", &["zstd", "-dc"]),
];

const FOLDER: u32 = 0o040_755;
const PROGRAM: u32 = 0o100_755;
const SYMLINK: u32 = 0o120_777;
const DATA: u32 = 0o100_644;

pub(crate) fn build(cache: &Cache, kernel: &Kernel) -> Result<PathBuf> {
    let key = match kernel.boot_modules.is_empty() {
        true => Key::new("initramfs", "no modules"),
        false => kernel.key_for(cache, "initramfs"),
    };
    let key = key.inputs(&kernel.boot_modules).input(INIT);
    let folder = cache.artefact(&key, "Building the initramfs", |stage| {
        let unpacked = stage.scratch().join("unpacked");
        Apt::new(stage)?.unpack(&["busybox-static"], &unpacked)?;
        let busybox = files::read(&unpacked.join("usr/bin/busybox"))?;

        if !kernel.boot_modules.is_empty() {
            stage.record_inputs_of(&kernel.modules());
        }
        let mut modules = Modules::of(stage, kernel);
        (kernel.boot_modules.iter()).try_for_each(|name| modules.add(name))?;

        let path = stage.output().join("initramfs.cpio");
        let archive = archive(&busybox, &modules.in_order).cannot("make", &path)?;
        files::write(&path, archive)
    })?;
    Ok(folder.join("initramfs.cpio"))
}

struct Module {
    name: String,
    elf: Vec<u8>,
}

struct Modules<'a> {
    stage: &'a Stage<'a>,
    folder: PathBuf,
    /// The text of the kernel's `modules.order`, which has one module's path on each line.
    loadable: String,
    built_in: String,
    in_order: Vec<Module>,
}

impl<'a> Modules<'a> {
    fn of(stage: &'a Stage<'a>, kernel: &Kernel) -> Self {
        let list = |name| files::read_text(&kernel.modules().join(name)).unwrap_or_default();
        Self {
            stage,
            folder: kernel.modules(),
            loadable: list("modules.order"),
            built_in: list("modules.builtin"),
            in_order: Vec::new(),
        }
    }

    /// Adds a module, after the modules that it depends on.
    fn add(&mut self, name: &str) -> Result<()> {
        let name = module_name(name);
        let is_it = |path: &&str| module_name(path) == name;
        let is_added = self.in_order.iter().any(|module| module.name == name);
        if is_added || self.built_in.lines().any(|path| is_it(&path)) {
            return Ok(());
        }
        let failure = |what| self.stage.failure(format!("the module {name} {what}"));
        let path = self.loadable.lines().find(is_it);
        let found = DECOMPRESSORS.iter().find_map(|(end, unpack)| {
            let path = self.folder.join(path?).with_extension(end);
            path.is_file().then_some((path, unpack))
        });
        let (path, unpack) = found.ok_or_else(|| failure("is missing from the kernel"))?;
        let elf = (self.stage).capture(Command::new(unpack[0]).args(&unpack[1..]).arg(path))?;
        let needed = dependencies(&elf).ok_or_else(|| failure("has no list of dependencies"))?;
        needed.iter().try_for_each(|other| self.add(other))?;
        self.in_order.push(Module { name, elf });
        Ok(())
    }
}

/// The name by which the kernel knows the module at `path`.
pub(crate) fn module_name(path: &str) -> String {
    let stem = Path::new(path).file_stem().unwrap_or_default();
    stem.to_string_lossy().replace('-', "_")
}

fn dependencies(elf: &[u8]) -> Option<Vec<String>> {
    let elf = object::File::parse(elf).ok()?;
    let info = elf.section_by_name(".modinfo")?.data().ok()?;
    let mut fields = info.split(|&byte| byte == 0);
    let names = fields.find_map(|field| field.strip_prefix(b"depends="))?;
    let names = str::from_utf8(names).ok()?.split_terminator(',');
    Some(names.map(str::to_owned).collect())
}

fn archive(busybox: &[u8], modules: &[Module]) -> io::Result<Vec<u8>> {
    let mut archive = Vec::new();
    let mut add = |path: &str, mode, contents: &[u8]| {
        let length = u32::try_from(contents.len()).map_err(io::Error::other)?;
        let mut member = NewcBuilder::new(path)
            .mode(mode)
            .write(&mut archive, length);
        member.write_all(contents)?;
        member.finish().map(drop)
    };
    for folder in ["bin", "dev", "modules", "root", "sys"] {
        add(folder, FOLDER, &[])?;
    }
    add("bin/busybox", PROGRAM, busybox)?;
    add("bin/sh", SYMLINK, b"busybox")?;
    add("init", PROGRAM, INIT.as_bytes())?;
    for (index, module) in modules.iter().enumerate() {
        let path = format!("modules/{index:02}-{}.ko", module.name);
        add(&path, DATA, &module.elf)?;
    }
    cpio::newc::trailer(archive)
}
