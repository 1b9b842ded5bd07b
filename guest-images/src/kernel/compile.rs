//! Compiles a kernel in a work tree that the cache keeps, so that a small change needs only an
//! incremental build.

use std::num::NonZero;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::thread;

use linger_build_cache::{Cache, IoContext, Key, Patch, Rejection, Result, Stage, files};

use super::config::Fragment;
use super::tree::Tree;
use super::{KernelSource, KernelSpec, Linux, patches, requirements, source};
use crate::embedded::Script;
use crate::host_compiler;

const CONFIG: &str = include_str!("../../kernel.config");
const CONFIGURE: Script = Script {
    name: "configure-kernel.sh",
    text: include_str!("../../scripts/configure-kernel.sh"),
};
const EXPORT_HEADERS: Script = Script {
    name: "export-headers.sh",
    text: include_str!("../../scripts/export-headers.sh"),
};
/// With these variables the same source always gives the same kernel, and so the same rows.
const REPRODUCIBLY: [(&str, &str); 5] = [
    ("KBUILD_BUILD_TIMESTAMP", "2026-01-01"),
    ("KBUILD_BUILD_USER", "linger"),
    ("KBUILD_BUILD_HOST", "linger"),
    ("KBUILD_BUILD_VERSION", "1"),
    ("LOCALVERSION", ""),
];
/// This header shows that a tree has the secure deallocation patches. They change headers that
/// every file includes, so such a tree gets a work tree of its own.
const SERIES_HEADER: &str = "include/linux/secure_dealloc.h";

pub fn kernel(cache: &Cache, spec: &KernelSpec) -> Result<PathBuf> {
    let (name, debian_source, mut tree) = match &spec.source {
        KernelSource::Stock(linux) => from_debian(cache, "stock", *linux)?,
        KernelSource::Secure(linux) => from_debian(cache, "secure", *linux)?,
        KernelSource::Path(path) => {
            let root = path::absolute(path).cannot("find", path)?;
            (path.display().to_string(), None, Tree::scan(&root)?)
        }
        KernelSource::Debian(_) => unreachable!("Debian's binary kernels are not compiled"),
    };
    let own_patches = match spec.source {
        KernelSource::Secure(linux) => linux.secure_patches(),
        _ => Vec::new(),
    };
    let mut users_patches = Vec::new();
    for path in &spec.patches {
        let (name, text) = (path.display().to_string(), files::read(path)?);
        users_patches.push(Patch { name, text });
    }
    let mut options = Fragment::default();
    for path in &spec.config_fragments {
        options.extend(Fragment::read(path)?);
    }

    let is_changed = !spec.patches.is_empty() || !spec.config_fragments.is_empty();
    let name = name + if is_changed { ", changed" } else { "" };
    let key = (tree.added_to(Key::new("kernel", &name)))
        .inputs([CONFIG, CONFIGURE.text, &options.text()])
        .inputs(
            own_patches
                .iter()
                .chain(&users_patches)
                .map(|patch| &patch.text),
        );
    cache.artefact(&key, &format!("Building the kernel ({name})"), |stage| {
        host_compiler::record(stage)?;
        if let Some((linux, root)) = &debian_source {
            stage.record_inputs_of(root);
            let inputs = cache.inputs_of(root);
            patches::apply(stage, &mut tree, &own_patches, "own", |rejection| {
                rejection.of_own_patch(&linux.patch_target(), &inputs)
            })?;
        }
        patches::apply(
            stage,
            &mut tree,
            &users_patches,
            "user",
            Rejection::of_users_patch,
        )?;
        stage.in_work_tree(&work_key(cache, &tree)?, |work| {
            let (source, build) = (work.join("source"), work.join("build"));
            stage.detail("copying the source");
            tree.copy_to(&source, &work.join("listing"))?;
            configure(stage, (&source, &build), &options)?;
            compile(stage, (&source, &build))
        })?;
        requirements::examine(stage.output())
    })
}

/// A kernel's name, the version and the folder of its source if that is Debian's, and its files.
type Sources = (String, Option<(Linux, PathBuf)>, Tree);

fn from_debian(cache: &Cache, kind: &str, linux: Linux) -> Result<Sources> {
    let name = match linux {
        Linux::Stable => kind.to_owned(),
        Linux::Newest => format!("{kind}-newest"),
    };
    let root = linux.tree(cache)?;
    let tree = source::listed(&root)?;
    Ok((name, Some((linux, root)), tree))
}

fn work_key(cache: &Cache, tree: &Tree) -> Result<Key> {
    let makefile = files::read(&tree.path_of("Makefile").unwrap_or_default())?;
    let makefile = String::from_utf8_lossy(&makefile);
    let number = |name| makefile.lines().find_map(|line| line.strip_prefix(name));
    let [major, minor] = ["VERSION = ", "PATCHLEVEL = "].map(|it| number(it).unwrap_or("?"));
    let series = tree.path_of(SERIES_HEADER).map_or("", |_| ", secure");
    let key = Key::new("kernel-work-tree", format!("{major}.{minor}{series}"));
    // A build tree holds absolute paths, so it is of no use in a cache that has moved.
    Ok(key.input(cache.root().as_os_str().as_encoded_bytes()))
}

/// A reproducible `make` command. Its debug information names the files in `folders` by relative
/// paths.
pub fn make(folders: &[&Path]) -> Command {
    let jobs = thread::available_parallelism().map_or(1, NonZero::get);
    let maps = folders
        .iter()
        .map(|it| format!("-fdebug-prefix-map={}=. ", it.display()));
    let maps = String::from_iter(maps);
    let mut make = Command::new("make");
    make.arg(format!("-j{jobs}")).envs(REPRODUCIBLY);
    make.env("KCFLAGS", &maps).env("KAFLAGS", &maps);
    make
}

fn configure(stage: &Stage, (source, build): (&Path, &Path), options: &Fragment) -> Result<()> {
    let fragments = ["linger.config", "user.config"].map(|name| stage.scratch().join(name));
    files::write(&fragments[0], CONFIG)?;
    files::write(&fragments[1], options.text())?;
    let mut command = CONFIGURE.command(stage)?;
    stage.run(
        command
            .env("SOURCE", source)
            .env("BUILD", build)
            .args(fragments),
    )?;
    let config = files::read_text(&build.join(".config"))?;
    requirements::check_config(&config)?;
    options.check_honoured_by(&Fragment::parse(&config).unwrap_or_default())
}

fn compile(stage: &Stage, (source, build): (&Path, &Path)) -> Result<()> {
    let run = |targets: &[&str]| {
        let mut make = make(&[source, build]);
        make.current_dir(build).args(targets);
        stage.run(make.env("INSTALL_MOD_PATH", stage.scratch()))
    };
    run(&["bzImage", "modules"])?;
    run(&["modules_install"])?;
    let headers = stage.output().join("headers");
    stage.run(
        EXPORT_HEADERS
            .command(stage)?
            .args([source, build, &headers]),
    )?;

    let output = stage.output();
    let version = files::read_text(&build.join("include/config/kernel.release"))?;
    let modules = stage.scratch().join("lib/modules").join(version.trim());
    files::rename(&modules, &output.join("modules"))?;
    files::write(&output.join("version"), version.trim())?;
    files::copy(
        &build.join("arch/x86/boot/bzImage"),
        &output.join("bzImage"),
    )?;
    files::copy(&build.join("vmlinux"), &output.join("vmlinux"))
}
