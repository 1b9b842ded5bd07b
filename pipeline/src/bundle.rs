//! Gathers what a bundle needs from the cache, with its licences. `dist/make-bundle` adds the rest.

use std::collections::BTreeSet;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use linger_build_cache::{Apt, Cache, Inputs, IoContext, Key, Origin, files};
use linger_guest_images::{GuestSpec, KernelSpec};

use crate::host_packages::{InstallPrompt, ensure_host_packages};
use crate::{Result, qemu};

/// Leaves only the licences of the packages that are unpacked in `$0`, and puts them in `$1`.
const KEEP_LICENCES: &str = r#"cd "$0/usr/share" && find doc -type f ! -name copyright -delete &&
    find doc \( -xtype l -o -empty \) -delete && mv doc "$1/debian" && mv common-licenses "$1""#;

/// Builds QEMU and the default guest, and fills `folder` with their `entries`, their `licences`, and the
/// list of their `packages`.
pub fn export_for_bundle(cache: &Cache, folder: &Path, prompt: &dyn InstallPrompt) -> Result<()> {
    ensure_host_packages(&[], prompt)?;
    let qemu = qemu::build(cache, None)?;
    let spec = GuestSpec {
        kernel: KernelSpec {
            lists_module_symbols: true,
            ..KernelSpec::default()
        },
        ..GuestSpec::default()
    };
    let guest = linger_guest_images::build(cache, &spec)?;
    let mut parts = vec![
        qemu.library,
        qemu.firmware,
        guest.kernel,
        guest.initramfs,
        guest.root_disk,
        guest.module_disk,
    ];
    parts.extend(guest.module_symbols);
    let inputs = Inputs::from_iter(parts.iter().map(|it| cache.inputs_of(it)));
    let licences = licences(cache, &inputs)?;

    let list = inputs.to_string().replace(' ', "\n") + "\n";
    files::write(&folder.join("packages"), list)?;
    files::create_folder(&folder.join("entries"))?;
    let folder = path::absolute(folder).cannot("find", folder)?;
    let key = Key::new("export", folder.display().to_string());
    Ok(cache.run_uncached(&key, "Copying the entries", |stage| {
        let copy = || {
            let mut cp = Command::new("cp");
            cp.args(["--archive", "--sparse=always"]);
            cp
        };
        let sources = parts.iter().filter_map(|it| cache.entry_holding(it));
        stage.run(copy().args(sources).arg(folder.join("entries")))?;
        stage.run(copy().arg(&licences).arg(folder.join("licences")))
    })?)
}

/// A guest is installed without `/usr/share/doc`, so the packages are fetched again.
fn licences(cache: &Cache, inputs: &Inputs) -> Result<PathBuf> {
    let of_debian = (inputs.known()).filter(|it| matches!(it.origin, Origin::BinaryPackage(_)));
    let names = Vec::from_iter(BTreeSet::from_iter(of_debian.map(|it| &*it.name)));
    let key = Key::new("licences", "the bundle's").inputs([&inputs.to_string(), KEEP_LICENCES]);
    Ok(cache.artefact(&key, "Fetching the licences", |stage| {
        let unpacked = stage.scratch().join("unpacked");
        Apt::new(stage)?.unpack(&names, &unpacked)?;
        let mut shell = Command::new("sh");
        stage.run(
            shell
                .args(["-c", KEEP_LICENCES])
                .args([&unpacked, stage.output()]),
        )
    })?)
}
