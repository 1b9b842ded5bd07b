//! The files with which a guest starts its own kernel again.

use std::path::Path;
use std::process::Command;

use linger_build_cache::{Cache, Key, Result, files};

use crate::root_disk::C_FLAGS;
use crate::{FileKind, GuestFile, host_compiler};

const SOURCE: &str = include_str!("../for-kexec/start.c");

pub(crate) fn files(cache: &Cache, kernel: &Path, initramfs: &Path) -> Result<Vec<GuestFile>> {
    let key = Key::new("program", "kexec").inputs(C_FLAGS).input(SOURCE);
    let built = cache.artefact(&key, "Building the program for kexec", |stage| {
        host_compiler::record(stage)?;
        stage.record_host_package("libc6-dev")?;
        let source = stage.scratch().join("start.c");
        files::write(&source, SOURCE)?;
        let mut gcc = Command::new("gcc");
        stage.run(
            gcc.args(C_FLAGS)
                .arg(source)
                .arg("-o")
                .arg(stage.output().join("start")),
        )
    })?;
    let parts = [
        ("start", &*built.join("start")),
        ("bzImage", kernel),
        ("initramfs", initramfs),
    ];
    let copy = |(name, path)| {
        Ok(GuestFile {
            path: Path::new("/usr/lib/linger/kexec").join(name),
            mode: 0o755,
            kind: FileKind::Regular(files::read(path)?),
        })
    };
    parts.into_iter().map(copy).collect()
}
