//! The source files and scripts that are embedded in linger's binary, for building guests.

use std::path::{Path, PathBuf};
use std::process::Command;

use include_dir::{Dir, File, include_dir};
use linger_build_cache::{Key, Result, Stage, files};

/// The files that are added to every guest's root file system.
pub(crate) static ROOTFS: Dir = include_dir!("$CARGO_MANIFEST_DIR/rootfs");

/// Each C file or folder in here is compiled into a static program in `/usr/lib/linger`.
pub(crate) static PROGRAMS: Dir = include_dir!("$CARGO_MANIFEST_DIR/programs");

/// A shell script that runs on the host.
pub(crate) struct Script {
    pub name: &'static str,
    pub text: &'static str,
}

impl Script {
    pub fn install(&self, stage: &Stage) -> Result<PathBuf> {
        let path = stage.scratch().join(self.name);
        write(&path, self.text.as_bytes())?;
        Ok(path)
    }

    pub fn command(&self, stage: &Stage) -> Result<Command> {
        self.install(stage).map(Command::new)
    }
}

pub(crate) fn add_to_key(key: Key, folder: &'static Dir) -> Key {
    files_under(folder).into_iter().fold(key, |key, file| {
        let path = file.path().as_os_str().as_encoded_bytes();
        key.input(path).input(file.contents())
    })
}

pub(crate) fn extract(folder: &'static Dir, destination: &Path) -> Result<()> {
    files_under(folder)
        .into_iter()
        .try_for_each(|file| write(&destination.join(file.path()), file.contents()))
}

/// Embedding loses file modes, so a file is made executable if it starts with `#!`.
fn write(path: &Path, contents: &[u8]) -> Result<()> {
    files::write(path, contents)?;
    let is_script = contents.starts_with(b"#!");
    files::set_mode(path, if is_script { 0o755 } else { 0o644 })
}

fn files_under(folder: &'static Dir<'static>) -> Vec<&'static File<'static>> {
    let nested = folder.dirs().flat_map(files_under);
    let mut files: Vec<_> = folder.files().chain(nested).collect();
    files.sort_by_key(|file| file.path());
    files
}
