//! The disk from which a guest loads its kernel's modules.
//!
//! The guest mounts it as it boots, and reads a module only when one is wanted.

use std::collections::BTreeSet;
use std::path::PathBuf;

use ignore::WalkBuilder;
use linger_build_cache::{Cache, Result, files};
use object::{Object, ObjectSymbol};

use super::Kernel;
use crate::RUN_DISK_OFFSET;
use crate::embedded::Script;

const PACK: Script = Script {
    name: "pack-modules.sh",
    text: include_str!("../../scripts/pack-modules.sh"),
};
const UNPACK: Script = Script {
    name: "unpack-modules.sh",
    text: include_str!("../../scripts/unpack-modules.sh"),
};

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
            let copy = stage.scratch().join("modules");
            stage.run(UNPACK.command(stage)?.arg(kernel.modules()).arg(&copy))?;
            let walk = WalkBuilder::new(copy)
                .standard_filters(false)
                .build()
                .flatten();
            for entry in walk.filter(|it| it.path().extension().is_some_and(|end| end == "ko")) {
                let elf = files::read(entry.path())?;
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
