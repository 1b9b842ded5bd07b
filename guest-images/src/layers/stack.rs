//! The GCC plugin that zeroes each frame. A plugin serves only the GCC whose headers it was built with.

use std::path::PathBuf;
use std::process::Command;

use include_dir::{Dir, include_dir};
use linger_build_cache::{
    Apt, Cache, DEBIAN_SUITE, IoContext, Key, Result, Stage, ensure_host_packages_and, files,
};

use super::guest_file;
use crate::{GuestFile, embedded};

static SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../defences/zero-stack");
const PLUGIN: &str = "zero_stack.so";
/// That of Debian 13.
const GUEST_GCC: &str = "14";

pub const HOST_PACKAGES: [&str; 2] = ["g++", "libgmp-dev"];
pub const GUEST_PACKAGES: [&str; 2] = ["gcc", "libc6-dev"];

/// For the host's `gcc`. `ask` is as for [`ensure_host_packages_and`].
pub fn plugin_for_host(cache: &Cache, ask: impl Fn(&str) -> bool) -> Result<PathBuf> {
    ensure_host_packages_and(&HOST_PACKAGES, &ask)?;
    let version = Command::new("gcc").arg("-dumpfullversion").output();
    let version = String::from_utf8_lossy(&version.cannot("run", "gcc")?.stdout).into_owned();
    let major = version.split('.').next().unwrap_or_default();
    ensure_host_packages_and(&[&format!("gcc-{major}-plugin-dev")], ask)?;
    build(
        cache,
        &format!("the host's GCC {}", version.trim()),
        |_, _| Ok(()),
    )
}

/// What loads it into the guest's GCC.
pub fn files(cache: &Cache) -> Result<Vec<GuestFile>> {
    let compiler = format!("{DEBIAN_SUITE}'s GCC {GUEST_GCC}");
    let plugin = build(cache, &compiler, |stage, make| {
        let root = stage.scratch().join("headers");
        Apt::new(stage)?.unpack(&[&format!("gcc-{GUEST_GCC}-plugin-dev")], &root)?;
        let headers = root.join(format!("usr/lib/gcc/x86_64-linux-gnu/{GUEST_GCC}/plugin"));
        make.env("GCC_PLUGIN_FOLDER", headers);
        Ok(())
    })?;
    let in_guest = format!("/usr/lib/{PLUGIN}");
    // GCC adds this file, which is in no version's folder, to its own specs.
    let specs = format!("*cc1_options:\n+ -fplugin={in_guest}\n\n");
    Ok(vec![
        guest_file(&in_guest, files::read(&plugin)?),
        guest_file("/usr/lib/gcc/x86_64-linux-gnu/specs", specs),
    ])
}

fn build(
    cache: &Cache,
    compiler: &str,
    find_headers: impl FnOnce(&Stage, &mut Command) -> Result<()>,
) -> Result<PathBuf> {
    let key = Key::new("layer", format!("{PLUGIN} for {compiler}"));
    let key = embedded::add_to_key(key, &SOURCE);
    let folder = cache.artefact(&key, "Building the stack layer", |stage| {
        embedded::extract(&SOURCE, stage.output())?;
        let mut make = Command::new("make");
        find_headers(stage, &mut make)?;
        stage.run(make.args(["CC=gcc", "CXX=g++"]).current_dir(stage.output()))
    })?;
    Ok(folder.join(PLUGIN))
}
