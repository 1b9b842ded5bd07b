//! The stack layer: a GCC plugin that zeroes each function's stack frame when it returns.
//!
//! A plugin works only with the GCC whose headers it was built with, so the host and the guest
//! each need their own.

use std::path::PathBuf;
use std::process::Command;

use include_dir::{Dir, include_dir};
use linger_build_cache::{
    Apt, Cache, DEBIAN_SUITE, Inputs, IoContext, Key, Result, Stage, files, host_packages,
};

use super::{guest_file, prepare_make};
use crate::{GuestFile, embedded};

static SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../defences/zero-stack");
const PLUGIN: &str = "zero_stack.so";
/// The major version of Debian 13's GCC.
const GUEST_GCC: &str = "14";

pub const HOST_PACKAGES: [&str; 5] = ["g++", "gcc", "libc6-dev", "libgmp-dev", "make"];
pub const GUEST_PACKAGES: [&str; 2] = ["gcc", "libc6-dev"];

/// The plugin for the host's `gcc`. It installs the packages that it needs, and passes `ask` to
/// [`host_packages::ensure`].
pub fn plugin_for_host(cache: &Cache, ask: impl Fn(&str) -> bool) -> Result<PathBuf> {
    host_packages::ensure(&HOST_PACKAGES, &ask)?;
    let version = Command::new("gcc").arg("-dumpfullversion").output();
    let version = String::from_utf8_lossy(&version.cannot("run", "gcc")?.stdout).into_owned();
    let major = version.split('.').next().unwrap_or_default();
    host_packages::ensure(&[&format!("gcc-{major}-plugin-dev")], ask)?;
    build(
        cache,
        &format!("the host's GCC {}", version.trim()),
        |_, _| Ok(()),
    )
}

/// The plugin, and the specs file that loads it into the guest's GCC.
pub fn files(cache: &Cache) -> Result<Vec<GuestFile>> {
    let plugin = plugin_for_guest(cache)?;
    let in_guest = format!("/usr/lib/{PLUGIN}");
    // GCC adds a specs file to its built-in specs if the file is outside any version's folder.
    let specs = format!("*cc1_options:\n+ -fplugin={in_guest}\n\n");
    Ok(vec![
        guest_file(&in_guest, files::read(&plugin)?),
        guest_file("/usr/lib/gcc/x86_64-linux-gnu/specs", specs),
    ])
}

pub fn inputs(cache: &Cache) -> Result<Inputs> {
    Ok(cache.inputs_of(&plugin_for_guest(cache)?))
}

fn plugin_for_guest(cache: &Cache) -> Result<PathBuf> {
    let compiler = format!("{DEBIAN_SUITE}'s GCC {GUEST_GCC}");
    build(cache, &compiler, |stage, make| {
        let root = stage.scratch().join("headers");
        Apt::new(stage)?.unpack(&[&format!("gcc-{GUEST_GCC}-plugin-dev")], &root)?;
        let headers = root.join(format!("usr/lib/gcc/x86_64-linux-gnu/{GUEST_GCC}/plugin"));
        make.env("GCC_PLUGIN_FOLDER", headers);
        Ok(())
    })
}

fn build(
    cache: &Cache,
    compiler: &str,
    find_headers: impl FnOnce(&Stage, &mut Command) -> Result<()>,
) -> Result<PathBuf> {
    let key = Key::new("layer", format!("{PLUGIN} for {compiler}"));
    let key = embedded::add_to_key(key, &SOURCE);
    let folder = cache.artefact(&key, "Building the stack layer", |stage| {
        let mut make = prepare_make(stage, &SOURCE)?;
        find_headers(stage, &mut make)?;
        stage.run(&mut make)
    })?;
    Ok(folder.join(PLUGIN))
}
