//! What we change in QEMU's tree.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use include_dir::{Dir, File, include_dir};
use linger_build_cache::{Key, Result, Stage, files};

static PATCHES: Dir = include_dir!("$CARGO_MANIFEST_DIR/patches");
static OVERLAY: Dir = include_dir!("$CARGO_MANIFEST_DIR/overlay");

pub(crate) struct Changes {
    patches: Vec<&'static File<'static>>,
    overlay: Vec<&'static File<'static>>,
}

impl Changes {
    pub fn all() -> Self {
        let mut patches = files_under(&PATCHES);
        patches.retain(|file| file.path().extension().is_some_and(|end| end == "patch"));
        Self {
            patches,
            overlay: files_under(&OVERLAY),
        }
    }

    /// The first patch alone, which makes Debian's tarball build and chooses the devices.
    pub fn without_hooks() -> Self {
        let mut changes = Self::all();
        changes.patches.truncate(1);
        changes.overlay.clear();
        changes
    }

    pub fn added_to(&self, key: Key) -> Key {
        let files = self.patches.iter().chain(&self.overlay);
        key.inputs(files.flat_map(|file| [file.path().as_os_str().as_bytes(), file.contents()]))
    }

    /// Replaces files and never writes into one, so `tree` may be made of hard links.
    pub fn apply(&self, stage: &Stage, tree: &Path) -> Result<()> {
        for patch in &self.patches {
            let path = stage.scratch().join(patch.path());
            files::write(&path, patch.contents())?;
            let mut command = Command::new("patch");
            command.args(["-p1", "--force", "--no-backup-if-mismatch", "--input"]);
            stage.run(command.arg(path).current_dir(tree))?;
        }
        self.overlay
            .iter()
            .try_for_each(|file| files::write(&tree.join(file.path()), file.contents()))
    }
}

/// In name order.
fn files_under(folder: &'static Dir<'static>) -> Vec<&'static File<'static>> {
    let nested = folder.dirs().flat_map(files_under);
    let mut files: Vec<_> = folder.files().chain(nested).collect();
    files.sort_by_key(|file| file.path());
    files
}
