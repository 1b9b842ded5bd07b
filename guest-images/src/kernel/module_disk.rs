//! The disk from which a guest loads its kernel's modules.
//!
//! The guest mounts it as it boots, and reads a module only when one is wanted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use ignore::WalkBuilder;
use linger_build_cache::{Cache, Result, Stage, files};
use object::{Object, ObjectSymbol};

use super::Kernel;
use crate::RUN_DISK_OFFSET;
use crate::embedded::Script;

const PACK: Script = Script {
    name: "pack-modules.sh",
    text: include_str!("../../scripts/pack-modules.sh"),
};

/// The file extensions that a module can have, each with the command that decompresses it.
const DECOMPRESSORS: [(&str, &[&str]); 4] = [
    (".ko", &["cat"]),
    (".ko.gz", &["gzip", "-dc"]),
    (".ko.xz", &["xz", "-dc"]),
    (".ko.zst", &["zstd", "-dc"]),
];

pub fn build(cache: &Cache, kernel: &Kernel) -> Result<PathBuf> {
    let key = kernel.key_for(cache, "module-disk").input(PACK.text);
    let folder = cache.artefact(&key, "Indexing the kernel's modules", |stage| {
        stage.record_inputs_of(&kernel.folder);
        let image = stage.output().join("modules.ext4");
        let mut pack = PACK.command(stage)?;
        pack.arg(kernel.modules()).arg(&kernel.version).arg(&image);
        stage.run(pack.arg(RUN_DISK_OFFSET.to_string()))?;
        files::set_mode(&image, 0o444)
    })?;
    Ok(folder.join("modules.ext4"))
}

/// A file with the name of every symbol that the kernel's modules define, one on each line.
pub fn symbols(cache: &Cache, kernel: &Kernel) -> Result<PathBuf> {
    let key = kernel.key_for(cache, "module-symbols");
    let folder = cache.artefact(
        &key,
        "Listing the symbols of the kernel's modules",
        |stage| {
            stage.record_inputs_of(&kernel.folder);
            let mut names = BTreeSet::new();
            let walk = WalkBuilder::new(kernel.modules())
                .standard_filters(false)
                .build();
            for entry in walk.flatten() {
                let Some(elf) = unpack(stage, entry.path())? else {
                    continue;
                };
                let elf = object::File::parse(&elf[..]).map_err(|cause| {
                    stage.failure(format!("cannot read {}: {cause}", entry.path().display()))
                })?;
                let defined = elf.symbols().filter(|it| !it.is_undefined());
                names.extend(defined.filter_map(|it| Some(it.name().ok()?.to_owned() + "\n")));
            }
            files::write(&stage.output().join("symbols"), String::from_iter(names))
        },
    )?;
    Ok(folder.join("symbols"))
}

/// The file of the module that a line of `modules.order` in `folder` stands for.
pub fn locate(folder: &Path, listed: &str) -> Option<PathBuf> {
    let paths = DECOMPRESSORS.map(|(end, _)| folder.join(listed).with_extension(&end[1..]));
    paths.into_iter().find(|path| path.is_file())
}

/// The ELF file in the module at `path`, or `None` if that is no module.
pub fn unpack(stage: &Stage, path: &Path) -> Result<Option<Vec<u8>>> {
    let name = path.to_string_lossy();
    let found = DECOMPRESSORS.iter().find(|(end, _)| name.ends_with(end));
    let run = |(_, words): &(_, &[&str])| {
        stage.capture(Command::new(words[0]).args(&words[1..]).arg(path))
    };
    found.map(run).transpose()
}
