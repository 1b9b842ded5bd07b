//! Collects the modules of a kernel that linger compiled, and builds the user's own modules.

use std::path::{self, Path, PathBuf};

use ignore::WalkBuilder;
use linger_build_cache::{Cache, Error, IoContext, Key, Result, files};

use super::tree::Tree;
use super::{Kernel, compile};
use crate::{FileKind, GuestFile, host_compiler};

/// `linger-setup` loads the modules in this folder of the guest, in the order of their names.
const LOADED_AT_SETUP: &str = "usr/lib/linger/modules";

pub fn for_guest(cache: &Cache, kernel: &Kernel, folders: &[PathBuf]) -> Result<Vec<GuestFile>> {
    let mut guest_files = Vec::new();
    let mut add = |from: &Path, path: PathBuf| {
        let (mode, kind) = (0o644, FileKind::Regular(files::read(from)?));
        guest_files.push(GuestFile { path, mode, kind });
        Ok::<_, Error>(())
    };
    let (own, in_guest) = (
        kernel.modules(),
        Path::new("usr/lib/modules").join(&kernel.version),
    );
    if own.join("kernel").is_dir() {
        for path in files_under(&own) {
            add(
                &path,
                in_guest.join(path.strip_prefix(&own).unwrap_or(&path)),
            )?;
        }
    }
    let mut number = 0;
    for folder in folders {
        let built = build(cache, kernel, folder)?;
        for name in files::read_text(&built.join("order"))?.lines() {
            let numbered = format!("{LOADED_AT_SETUP}/{number:03}-{name}");
            add(&built.join(name), numbered.into())?;
            number += 1;
        }
    }
    Ok(guest_files)
}

fn files_under(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkBuilder::new(folder)
        .standard_filters(false)
        .build()
        .flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    files.map(ignore::DirEntry::into_path)
}

fn build(cache: &Cache, kernel: &Kernel, folder: &Path) -> Result<PathBuf> {
    let name = folder.display().to_string();
    let tree = Tree::scan(&path::absolute(folder).cannot("find", folder)?)?;
    let key = tree.added_to(Key::new("module", &name));
    let key = key.input(kernel.folder.as_os_str().as_encoded_bytes());
    let key = key.inputs(cache.edition_of(&kernel.folder));
    cache.artefact(&key, &format!("Building the module in {name}"), |stage| {
        stage.record_inputs_of(&kernel.folder);
        host_compiler::record(stage)?;
        let (copy, headers) = (
            stage.scratch().join("module"),
            kernel.folder.join("headers"),
        );
        tree.copy_to(&copy, &stage.scratch().join("listing"))?;
        // The user's folder may hold objects that were built against another kernel.
        for target in ["clean", "modules"] {
            let mut make = compile::make(&[&copy, &headers]);
            make.current_dir(&headers).env("KBUILD_EXTMOD", &copy);
            // Kefence truncates a long `__FILE__`, so the paths are made relative.
            make.env(
                "KCPPFLAGS",
                format!("-fmacro-prefix-map={}/=", copy.display()),
            );
            stage.run(make.arg(target))?;
        }
        let mut order = String::new();
        for object in files::read_text(&copy.join("modules.order"))?.lines() {
            let module = copy.join(object).with_extension("ko");
            let file_name = module.file_name().unwrap_or_default();
            files::copy(&module, &stage.output().join(file_name))?;
            order += &format!("{}\n", file_name.display());
        }
        if order.is_empty() {
            return Err(Error::BadInput(format!(
                "{name} builds no module; add an `obj-m` line to its Kbuild or Makefile"
            )));
        }
        files::write(&stage.output().join("order"), order)
    })
}
