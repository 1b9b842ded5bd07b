//! The packages that go with one of Debian's binary kernels: its debug information, and what its
//! modules are built with.

use std::path::PathBuf;

use linger_build_cache::{Apt, Cache, Error, Result, Stage, Suite, files};

use super::Kernel;
use super::image::check_same_build;
use crate::embedded::Script;

const UNPACK_DEBUG_PACKAGE: Script = Script {
    name: "unpack-debug-package.sh",
    text: include_str!("../../scripts/unpack-debug-package.sh"),
};
const RELOCATE_TOOLS: Script = Script {
    name: "relocate-tools.sh",
    text: include_str!("../../scripts/relocate-tools.sh"),
};

/// A folder with the kernel's `vmlinux`, `modules.order` and modules, which all have DWARF.
pub fn debug_files(cache: &Cache, kernel: &Kernel) -> Result<PathBuf> {
    let key = kernel.key_for(cache, "kernel-lines");
    let key = key.input(UNPACK_DEBUG_PACKAGE.text);
    cache.artefact(&key, "Getting the kernel's source lines", |stage| {
        let package = format!("linux-image-{}-dbg", kernel.version);
        let apt = apt_with(stage, kernel, &package)?;
        let megabytes = apt.download_bytes(&package)?.div_ceil(1_000_000);
        let title = format!("Downloading {package}, which has {megabytes} MB");
        let output = stage.output();
        for archive in stage.announce(title, || apt.download(&[&package]))? {
            stage.detail("unpacking the package, which takes a few minutes");
            stage.run(
                UNPACK_DEBUG_PACKAGE
                    .command(stage)?
                    .args([output, &archive]),
            )?;
        }
        let order = "modules.order";
        files::copy(&kernel.modules().join(order), &output.join(order))?;
        let (stripped, whole) = (kernel.folder.join("vmlinux"), output.join("vmlinux"));
        check_same_build(
            &files::read(&stripped)?,
            &files::read(&whole)?,
            package.as_ref(),
        )
    })
}

/// A root folder with the kernel's headers, and the compiler that built the kernel. The host's own
/// may not know the options that those headers ask for.
pub fn build_tools(cache: &Cache, kernel: &Kernel) -> Result<PathBuf> {
    let key = kernel
        .key_for(cache, "kernel-headers")
        .input(RELOCATE_TOOLS.text);
    cache.artefact(
        &key,
        "Fetching the kernel's headers and compiler",
        |stage| {
            let headers = format!("linux-headers-{}", kernel.version);
            let apt = apt_with(stage, kernel, &headers)?;
            // The headers also depend on the kernel itself, and on what installs it.
            let mut needed = apt.dependencies(&headers)?;
            needed.retain(|it| !it.starts_with("linux-image-") && !it.starts_with("linux-base"));
            let mut packages =
                apt.with_dependencies(&Vec::from_iter(needed.iter().map(String::as_str)))?;
            packages.push(headers);
            apt.unpack(
                &Vec::from_iter(packages.iter().map(String::as_str)),
                stage.output(),
            )?;
            stage.run(RELOCATE_TOOLS.command(stage)?.arg(stage.output()))
        },
    )
}

/// An apt for the suite that has `package`, whose name holds the kernel's release.
fn apt_with<'a>(stage: &'a Stage, kernel: &Kernel, package: &str) -> Result<Apt<'a>> {
    stage.record_inputs_of(&kernel.folder);
    for suite in [Suite::Stable, Suite::Backports, Suite::Previous] {
        let apt = Apt::of(stage, suite)?;
        if apt.binary_packages()?.iter().any(|it| it.name == package) {
            return Ok(apt);
        }
    }
    Err(Error::BadInput(format!(
        "Debian's archive does not have {package}, as it keeps that only for recent kernels; \
         choose a newer kernel, or move to one with `linger cache prune --outdated`"
    )))
}
