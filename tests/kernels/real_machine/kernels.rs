//! Builds the kernels for four CPUs, and the kernel's own selftests. They are kept in linger's
//! cache, each kernel with a work tree of its own.

use std::path::{Path, PathBuf};
use std::process::Command;

use linger_build_cache::{Cache, Key, Result, Stage, files};
use linger_guest_images::Linux;
use linger_support::{ROOT, need_host_packages};

use super::qemu::Machine;
use crate::cache;

const CONFIG: &str = include_str!("machine.config");
const CHECKERS: &str = include_str!("checkers.config");
const BUILD_KERNEL: &str = include_str!("build-kernel.sh");
const BUILD_SELFTESTS: &str = include_str!("build-selftests.sh");

#[derive(Clone, Copy, PartialEq)]
pub enum Build {
    /// With the defences, `DEBUG_VM`, lockdep and KCSAN.
    Checked,
    /// With the defences and `DEBUG_VM`.
    Patched,
    /// The same as `Patched` in all but the patches.
    Unpatched,
}

/// Returns a folder with `bzImage`, `vmlinux`, and `added-lines`, which lists each line that the
/// patches add as `FILE:NUMBER`. A kernel with the defences also has `test_kefence.ko`.
pub fn kernel(linux: Linux, build: Build) -> PathBuf {
    need_host_packages(&["rsync"]);
    let (kind, purpose, patches, checkers) = match build {
        Build::Checked => ("secure", "stress", linux.secure_patches(), CHECKERS),
        Build::Patched => ("secure", "selftests", linux.secure_patches(), ""),
        Build::Unpatched => ("stock", "selftests", Vec::new(), ""),
    };
    let name = format!("{kind}{}, {purpose}", suffix(linux));
    let key = Key::new("bare-kernel", &name)
        .inputs([BUILD_KERNEL, CONFIG, checkers])
        .inputs(patches.iter().map(|patch| &patch.text));
    from_source(linux, key, BUILD_KERNEL, |stage, script| {
        for (number, patch) in patches.iter().enumerate() {
            let path = stage.scratch().join(format!("patches/{number:03}"));
            files::write(&path, &patch.text)?;
        }
        let fragment = stage.scratch().join("fragment");
        files::write(&fragment, [CONFIG, checkers].concat())?;
        let configure = format!("{ROOT}/guest-images/scripts/configure-kernel.sh");
        script.env("CONFIGURE", configure).arg(fragment);
        // A build tree holds absolute paths, so it is of no use in a cache that has moved.
        let root = stage.cache().root().as_os_str().as_encoded_bytes();
        let work_key = Key::new("bare-kernel-work-tree", &name).input(root);
        stage.in_work_tree(&work_key, |work| stage.run(script.env("WORK", work)))
    })
}

/// Returns a folder with the programs of `tools/testing/selftests/mm`.
pub fn selftests(linux: Linux) -> PathBuf {
    need_host_packages(&["libcap-dev", "libnuma-dev"]);
    let key = Key::new("selftests", format!("mm{}", suffix(linux))).input(BUILD_SELFTESTS);
    from_source(linux, key, BUILD_SELFTESTS, |stage, script| {
        stage.run(script)
    })
}

pub fn four_cpus(kernel: &Path) -> Machine {
    Machine {
        kernel: kernel.join("bzImage"),
        cpus: 4,
        memory_mib: 256,
        kernel_arguments: String::new(),
        limit_minutes: 120,
        files: Vec::new(),
    }
}

fn suffix(linux: Linux) -> &'static str {
    match linux {
        Linux::Stable => "",
        Linux::Newest => "-newest",
    }
}

/// An artefact that `script` makes from Linux's source. `run` completes its command and runs it.
fn from_source(
    linux: Linux,
    key: Key,
    script: &str,
    run: impl Fn(&Stage, &mut Command) -> Result<()>,
) -> PathBuf {
    let build = |cache: Cache| {
        let tree = linux.tree(&cache)?;
        let key = key.inputs(cache.edition_of(&tree));
        cache.artefact(&key, "Building for unpatched QEMU", |stage| {
            stage.record_inputs_of(&tree);
            let mut command = Command::new("bash");
            command.args(["-c", script, "build"]);
            command.env("PRISTINE", &tree).env("OUTPUT", stage.output());
            run(stage, &mut command)
        })
    };
    build(cache()).unwrap_or_else(|error| panic!("{error}"))
}
