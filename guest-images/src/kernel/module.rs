//! Builds the user's own modules.

use std::env;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use linger_build_cache::{Cache, Error, IoContext, Key, Result, Stage, files};

use super::tree::Tree;
use super::{Kernel, companions, compile};
use crate::{FileKind, GuestFile, host_compiler};

/// `linger-setup` loads the modules in this folder of the guest, in the order of their names.
const LOADED_AT_SETUP: &str = "usr/lib/linger/modules";
/// Part of each key. Raise the number when a module is built or kept in another way.
const LAYOUT: &str = "layout 2";
const ORDER: &str = "modules.order";

/// Adds the modules in a folder that [`build`] returned, to be loaded after those in `guest_files`.
pub fn add_files(built: &Path, guest_files: &mut Vec<GuestFile>) -> Result<()> {
    for name in files::read_text(&built.join(ORDER))?.lines() {
        guest_files.push(GuestFile {
            path: format!("{LOADED_AT_SETUP}/{:03}-{name}", guest_files.len()).into(),
            mode: 0o644,
            kind: FileKind::Regular(files::read(&built.join(name))?),
        });
    }
    Ok(())
}

/// A `make` command for the module in `copy`, with the kernel's own headers and compiler.
fn make(stage: &Stage, kernel: &Kernel, copy: &Path) -> Result<Command> {
    let headers = kernel.folder.join("headers");
    if headers.is_dir() {
        host_compiler::record(stage)?;
        let mut make = compile::make(&[copy, &headers]);
        make.current_dir(headers);
        return Ok(make);
    }
    let tools = companions::build_tools(stage.cache(), kernel)?;
    stage.record_inputs_of(&tools);
    let mut path = tools.join("usr/bin:").into_os_string();
    path.push(env::var_os("PATH").unwrap_or_default());
    let headers = files::list(&tools.join("usr/src"))?;
    let folders = headers.iter().map(PathBuf::as_path).chain([copy]);
    let mut make = compile::make(&Vec::from_iter(folders));
    make.current_dir(tools.join(format!("usr/src/linux-headers-{}", kernel.version)));
    make.env("LINGER_TOOLS", tools).env("PATH", path);
    // linger reads no module's BTF, and making it needs files that some of these headers lack.
    make.arg("CONFIG_DEBUG_INFO_BTF_MODULES=");
    Ok(make)
}

/// A folder with the modules that the user's `folder` builds, and their names in `modules.order`.
pub fn build(cache: &Cache, kernel: &Kernel, folder: &Path) -> Result<PathBuf> {
    let name = folder.display().to_string();
    let tree = Tree::scan(&path::absolute(folder).cannot("find", folder)?)?;
    let key = tree.added_to(Key::new("module", &name).input(LAYOUT));
    let key = key.input(kernel.folder.as_os_str().as_encoded_bytes());
    let key = key.inputs(cache.edition_of(&kernel.folder));
    cache.artefact(&key, &format!("Building the module in {name}"), |stage| {
        stage.record_inputs_of(&kernel.folder);
        let copy = stage.scratch().join("module");
        tree.copy_to(&copy, &stage.scratch().join("listing"))?;
        // The user's folder may hold objects that were built against another kernel.
        for target in ["clean", "modules"] {
            let mut make = make(stage, kernel, &copy)?;
            make.env("KBUILD_EXTMOD", &copy);
            // Kefence truncates a long `__FILE__`, so the paths are made relative.
            make.env(
                "KCPPFLAGS",
                format!("-fmacro-prefix-map={}/=", copy.display()),
            );
            stage.run(make.arg(target))?;
        }
        let mut order = String::new();
        for object in files::read_text(&copy.join(ORDER))?.lines() {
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
        files::write(&stage.output().join(ORDER), order)
    })
}
