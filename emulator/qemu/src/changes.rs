//! linger's changes to QEMU's source: the patches, and the overlay of added files.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use include_dir::{Dir, File, include_dir};
use linger_build_cache::{Inputs, Key, Patch, Result, Stage, files};

use crate::source::PATCH_TARGET;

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

    /// Only the first patch, which makes Debian's tarball build and selects the emulated devices.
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

    /// Changes `tree`, whose source was made from `source`. Files are replaced and never written
    /// into, so `tree` may be made of hard links.
    pub fn apply(&self, stage: &Stage, tree: &Path, source: &Inputs) -> Result<()> {
        for file in &self.patches {
            let patch = Patch {
                name: file.path().display().to_string(),
                text: file.contents().to_vec(),
            };
            if let Some(rejection) = patch.apply(stage, tree, &["--force"])? {
                return Err(rejection.of_own_patch(&PATCH_TARGET, source));
            }
        }
        self.overlay
            .iter()
            .try_for_each(|file| files::write(&tree.join(file.path()), file.contents()))
    }
}

/// Every file in `folder` and below it, sorted by path.
fn files_under(folder: &'static Dir<'static>) -> Vec<&'static File<'static>> {
    let nested = folder.dirs().flat_map(files_under);
    let mut files: Vec<_> = folder.files().chain(nested).collect();
    files.sort_by_key(|file| file.path());
    files
}
