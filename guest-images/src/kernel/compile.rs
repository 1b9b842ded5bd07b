//! Compiles a kernel in a work tree that the cache keeps, so that a small change needs only an
//! incremental build.

use std::num::NonZero;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::thread;

use linger_build_cache::{Cache, IoContext, Key, Patch, Rejection, Result, Stage, files};

use super::config::Fragment;
use super::tree::Tree;
use super::{KernelSource, KernelSpec, Linux, dotconfig, features, patches, requirements, source};
use crate::embedded::Script;
use crate::{host_compiler, systemd};

const CONFIG: &str = include_str!("../../kernel.config");
/// The line of `kernel.config` after which the options of `secure` stand.
const DEFENCES_HEADING: &str = "# Only a tree with linger's series has these.";
const CONFIGURE: Script = Script {
    name: "configure-kernel.sh",
    text: include_str!("../../scripts/configure-kernel.sh"),
};
const ADOPT_CONFIG: Script = Script {
    name: "adopt-config.sh",
    text: include_str!("../../scripts/adopt-config.sh"),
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
    if spec.runs_systemd {
        options = Fragment::parse(systemd::KERNEL_CONFIG).expect("this fragment is valid");
    }
    let sleeps = spec.features.iter().any(|it| it.needs_sleep_config());
    if sleeps {
        options.extend(Fragment::parse(features::SLEEP_CONFIG).expect("this fragment is valid"));
    }
    for path in &spec.config_fragments {
        options.extend(Fragment::read(path)?);
    }

    let whole = whole_config(spec, &tree, &options)?;

    let is_changed =
        !spec.patches.is_empty() || !spec.config_fragments.is_empty() || whole.is_some();
    let name = name + if is_changed { ", changed" } else { "" };
    let name = name
        + if spec.runs_systemd {
            ", for systemd"
        } else {
            ""
        };
    let name = name + if sleeps { ", for sleep" } else { "" };
    let key = (tree.added_to(Key::new("kernel", &name)))
        .inputs([CONFIG, CONFIGURE.text, &options.text()])
        .inputs(
            whole
                .iter()
                .flat_map(|it| [it.text(), ADOPT_CONFIG.text.into()]),
        )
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
            let config = configure(stage, (&source, &build), whole.as_ref(), &options)?;
            compile(stage, (&source, &build), config.value_of("MODULES") == "y")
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

/// The user's whole configuration, if there is one, with `options` and what linger needs in it.
fn whole_config(spec: &KernelSpec, tree: &Tree, options: &Fragment) -> Result<Option<Fragment>> {
    let Some(path) = &spec.dotconfig else {
        return Ok(None);
    };
    let mut config = Fragment::default();
    // Whoever asks for `secure` wants its defences, of which a `.config` usually knows nothing.
    if let KernelSource::Secure(_) = spec.source {
        let (_, defences) = CONFIG.split_once(DEFENCES_HEADING).unwrap_or_default();
        config = Fragment::parse(defences).unwrap_or_default();
    }
    config.extend(dotconfig::adapt(dotconfig::read(path)?, |it| {
        tree.path_of(it).is_some()
    }));
    if !spec.modules.is_empty() {
        config.set("MODULES", "y");
    }
    config.extend(options.clone());
    Ok(Some(config))
}

/// Writes the build's `.config`, and returns it.
fn configure(
    stage: &Stage,
    (source, build): (&Path, &Path),
    whole: Option<&Fragment>,
    options: &Fragment,
) -> Result<Fragment> {
    let (script, texts) = match whole {
        Some(whole) => (ADOPT_CONFIG, vec![whole.text()]),
        None => (CONFIGURE, vec![CONFIG.to_owned(), options.text()]),
    };
    let mut command = script.command(stage)?;
    for (number, text) in texts.iter().enumerate() {
        let path = stage.scratch().join(format!("{number}.config"));
        files::write(&path, text)?;
        command.arg(path);
    }
    stage.run(command.env("SOURCE", source).env("BUILD", build))?;
    let config = Fragment::read(&build.join(".config"))?;
    requirements::check_config(&config)?;
    options.check_honoured_by(&config)?;
    Ok(config)
}

fn compile(stage: &Stage, (source, build): (&Path, &Path), has_modules: bool) -> Result<()> {
    let run = |targets: &[&str]| {
        let mut make = make(&[source, build]);
        make.current_dir(build).args(targets);
        stage.run(make.env("INSTALL_MOD_PATH", stage.scratch()))
    };
    run(if has_modules {
        &["bzImage", "modules"]
    } else {
        &["bzImage"]
    })?;
    let output = stage.output();
    let version = files::read_text(&build.join("include/config/kernel.release"))?;
    if has_modules {
        run(&["modules_install"])?;
        let modules = stage.scratch().join("lib/modules").join(version.trim());
        files::rename(&modules, &output.join("modules"))?;
    }
    stage.run(
        EXPORT_HEADERS
            .command(stage)?
            .args([source, build, &output.join("headers")]),
    )?;
    files::write(&output.join("version"), version.trim())?;
    files::copy(
        &build.join("arch/x86/boot/bzImage"),
        &output.join("bzImage"),
    )?;
    files::copy(&build.join("vmlinux"), &output.join("vmlinux"))
}
