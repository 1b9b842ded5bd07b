//! Compiles QEMU in a work tree that the cache keeps, so that a changed patch needs only an
//! incremental build.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use linger_build_cache::{Cache, DEBIAN_SUITE, Key, Result, Stage, files};

use crate::changes::Changes;
use crate::source::Source;

const CONFIGURE_FLAGS: [&str; 17] = [
    "--python=/usr/bin/python3",
    "--target-list=x86_64-softmmu",
    "--without-default-features",
    "--without-default-devices",
    "--with-devices-x86_64=linger",
    "--enable-tcg",
    "--disable-download",
    "--disable-docs",
    "--disable-install-blobs",
    "--disable-fdt",
    "--disable-werror",
    "--disable-debug-info",
    "--disable-qom-cast-debug",
    "--disable-stack-protector",
    "--enable-trace-backends=nop",
    "--extra-cflags=-fno-semantic-interposition -ftls-model=initial-exec",
    "-Db_staticpic=true",
];

pub(crate) struct Variant {
    title: &'static str,
    ninja_target: &'static str,
    changes: Changes,
}

impl Variant {
    pub fn library() -> Self {
        Self {
            title: "Building QEMU",
            ninja_target: "libqemu-linger.so",
            changes: Changes::all(),
        }
    }

    pub fn baseline() -> Self {
        Self {
            title: "Building QEMU without linger's hooks",
            ninja_target: "qemu-system-x86_64",
            changes: Changes::without_hooks(),
        }
    }

    pub fn binary(&self, cache: &Cache) -> Result<PathBuf> {
        Ok(self.artefact(cache)?.join(self.ninja_target))
    }

    pub fn version(&self, cache: &Cache) -> Result<String> {
        files::read_text(&self.artefact(cache)?.join("version"))
    }

    fn artefact(&self, cache: &Cache) -> Result<PathBuf> {
        let key = Key::new("qemu", self.ninja_target)
            .input(DEBIAN_SUITE)
            .inputs(CONFIGURE_FLAGS);
        cache.artefact(&self.changes.added_to(key), self.title, |stage| {
            let source = Source::fetch(cache)?;
            stage.record_inputs_of(&source.tree);
            files::write(&stage.output().join("version"), &source.version)?;
            // A configured tree holds absolute paths, so it is of no use in a cache that has moved.
            let work_key = Key::new("qemu-work-tree", self.ninja_target)
                .input(&source.version)
                .input(source.python_path.as_os_str().as_encoded_bytes())
                .inputs(CONFIGURE_FLAGS);
            stage.in_work_tree(&work_key, |work| self.compile(stage, &source, work))
        })
    }

    fn compile(&self, stage: &Stage, source: &Source, work: &Path) -> Result<()> {
        let (tree, build) = (work.join("source"), work.join("build"));
        self.synchronise(stage, source, &tree)?;
        let tool = |program: &Path| {
            let mut command = Command::new(program);
            command
                .current_dir(&build)
                .env("PYTHONPATH", &source.python_path)
                .env("PYTHONPYCACHEPREFIX", work.join("bytecode"));
            command
        };

        // The stamp is a copy of the last `configure` script that succeeded. Ninja notices every
        // change except one to that script.
        let (script, stamp) = (tree.join("configure"), build.join("configured-by"));
        if files::read(&stamp).ok() != Some(files::read(&script)?) {
            files::remove_folder(&build)?;
            files::create_folder(&build)?;
            stage.run(tool(&script).args(CONFIGURE_FLAGS))?;
            files::copy(&script, &stamp)?;
        }

        let jobs = thread::available_parallelism().map_or(1, NonZero::get);
        let mut ninja = tool(Path::new("ninja"));
        stage.run(ninja.arg(format!("-j{jobs}")).arg(self.ninja_target))?;
        files::copy(
            &build.join(self.ninja_target),
            &stage.output().join(self.ninja_target),
        )
    }

    /// Makes `tree` equal to the patched source. Files that are already right keep their times, so
    /// Ninja does not rebuild them.
    fn synchronise(&self, stage: &Stage, source: &Source, tree: &Path) -> Result<()> {
        let wanted = stage.scratch().join("source");
        stage.run(Command::new("cp").arg("-al").arg(&source.tree).arg(&wanted))?;
        let inputs = stage.cache().inputs_of(&source.tree);
        self.changes.apply(stage, &wanted, &inputs)?;
        let mut rsync = Command::new("rsync");
        rsync.args([
            "--recursive",
            "--links",
            "--perms",
            "--checksum",
            "--delete",
        ]);
        stage.run(rsync.arg("./").arg(tree).current_dir(wanted))
    }
}
