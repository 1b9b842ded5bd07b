//! The root disk: the base system, with linger's programs and boot scripts added.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use linger_build_cache::{Apt, Cache, DEBIAN_SUITE, IoContext, Key, Result, Stage, files};

use crate::base_system::BaseSystem;
use crate::embedded::{self, PROGRAMS, ROOTFS, Script};
use crate::{host_compiler, systemd};

const ADD_FILES: Script = Script {
    name: "add-files.sh",
    text: include_str!("../scripts/add-files.sh"),
};

pub(crate) const C_FLAGS: [&str; 7] = [
    "-std=gnu11",
    "-O2",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-static",
    "-Wl,--build-id",
];

/// The names under which kmod is installed. `load-module.c` calls `/sbin/modprobe`.
const KMOD_COMMANDS: [&str; 6] = ["depmod", "insmod", "lsmod", "modinfo", "modprobe", "rmmod"];

pub(crate) fn build(cache: &Cache, packages: &[String], has_systemd: bool) -> Result<PathBuf> {
    let mut packages = packages.to_vec();
    packages.extend(
        systemd::PACKAGES
            .map(str::to_owned)
            .into_iter()
            .filter(|_| has_systemd),
    );
    let base = BaseSystem::new(&packages);
    let mut key = add_own_files_to_key(base.key("root-disk").input(ADD_FILES.text));
    if has_systemd {
        key = systemd::add_to_key(key);
    }
    let folder = cache.artefact(&key, "Building the root disk", |stage| {
        let base_image = base.build(cache)?;
        stage.record_inputs_of(&base_image);
        let ours = stage.scratch().join("ours");
        embedded::extract(&ROOTFS, &ours)?;
        compile_programs(stage, &ours.join("usr/lib/linger"))?;
        add_kmod(stage, &ours)?;
        if has_systemd {
            systemd::add_files(&ours)?;
        }

        let image = stage.output().join("root.ext4");
        stage.run(ADD_FILES.command(stage)?.args([&base_image, &ours, &image]))?;
        files::set_mode(&image, 0o444)
    })?;
    Ok(folder.join("root.ext4"))
}

pub(crate) fn add_own_files_to_key(key: Key) -> Key {
    let key = key.inputs(C_FLAGS).inputs(KMOD_COMMANDS);
    [&ROOTFS, &PROGRAMS]
        .into_iter()
        .fold(key, embedded::add_to_key)
}

/// Unlike busybox's modprobe, kmod has an index, so a request for a missing module costs little.
fn add_kmod(stage: &Stage, root: &Path) -> Result<()> {
    let key = Key::new("program", "kmod").input(DEBIAN_SUITE);
    let unpacked = (stage.cache()).artefact(&key, "Fetching kmod", |stage| {
        Apt::new(stage)?.unpack(&["kmod"], stage.output())
    })?;
    stage.record_inputs_of(&unpacked);
    let program = "usr/bin/kmod";
    for folder in ["usr/bin", "usr/sbin"].map(|it| root.join(it)) {
        files::create_folder(&folder)?;
        for link in KMOD_COMMANDS.map(|it| folder.join(it)) {
            symlink(Path::new("/").join(program), &link).cannot("create", &link)?;
        }
    }
    files::copy(&unpacked.join(program), &root.join(program))
}

pub(crate) fn compile_programs(stage: &Stage, destination: &Path) -> Result<()> {
    host_compiler::record(stage)?;
    // The programs are static, so they contain the host's C library.
    stage.record_host_package("libc6-dev")?;
    embedded::extract(&PROGRAMS, stage.scratch())?;
    for program in PROGRAMS.entries() {
        let parts = program
            .as_dir()
            .map_or(std::slice::from_ref(program), |it| it.entries());
        let sources = parts.iter().map(|part| part.path());
        let mut gcc = Command::new("gcc");
        gcc.args(C_FLAGS)
            .args(sources.filter(|it| it.extension() == Some("c".as_ref())));
        stage.run(
            gcc.arg("-o")
                .arg(destination.join(program.path().with_extension(""))),
        )?;
    }
    Ok(())
}
