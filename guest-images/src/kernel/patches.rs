//! linger's own kernel patches, and how any patch is applied to a source tree.

use std::path::Path;

use include_dir::{Dir, include_dir};
use linger_build_cache::{Error, Patch, Rejection, Result, Stage};

use super::Linux;
use super::tree::Tree;

const PATCH_OPTIONS: [&str; 3] = ["--batch", "--forward", "--fuzz=1"];

static DEFENCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../defences");
const SERIES: &str = "secure-deallocation";

/// The secure deallocation series for `stock`, in order.
pub fn series() -> Vec<Patch> {
    Linux::Stable.patches_of(SERIES)
}

impl Linux {
    /// All the patches that turn this version's `stock` kernel into its `secure` one, in order.
    pub fn secure_patches(self) -> Vec<Patch> {
        let defences = [SERIES, "kefence", "untraceable", "key-wipes"].into_iter();
        defences.flat_map(|it| self.patches_of(it)).collect()
    }

    /// The patches for this version of one defence, which is named as its folder is, in order.
    pub fn patches_of(self, defence: &str) -> Vec<Patch> {
        let folder = DEFENCES.get_dir(match self {
            Self::Stable => defence.to_owned(),
            Self::Newest => format!("linux-7.3/{defence}"),
        });
        patches_in(folder.expect("each defence has a folder of patches for each version"))
    }
}

fn patches_in(folder: &Dir) -> Vec<Patch> {
    let is_patch = |path: &Path| path.extension().is_some_and(|end| end == "patch");
    let patches = folder
        .files()
        .filter(|file| is_patch(file.path()))
        .map(|file| Patch {
            name: format!("defences/{}", file.path().display()),
            text: file.contents().to_vec(),
        });
    let mut patches: Vec<_> = patches.collect();
    patches.sort_by(|a, b| a.name.cmp(&b.name));
    patches
}

/// Applies `patches` in order. The tree's original files stay as they are: the patched copies go
/// to scratch folders whose names start with `label`. `blame` makes the error for a rejected patch.
pub(super) fn apply(
    stage: &Stage,
    tree: &mut Tree,
    patches: &[Patch],
    label: &str,
    blame: impl Fn(Rejection) -> Error,
) -> Result<()> {
    for (number, patch) in patches.iter().enumerate() {
        let text = String::from_utf8_lossy(&patch.text);
        let touched = touched_files(&text);
        if touched.is_empty() {
            let name = &patch.name;
            return Err(Error::BadInput(format!(
                "{name} holds no diff with a/ and b/ paths; make it with `git diff`"
            )));
        }
        let folder = stage.scratch().join(format!("{label}-patch-{number}"));
        tree.change(&touched, &folder, || {
            let rejection = patch.apply(stage, &folder, &PATCH_OPTIONS)?;
            rejection.map_or(Ok(()), |it| Err(blame(it)))
        })?;
    }
    Ok(())
}

/// Every path that the headers of a diff may name.
fn touched_files(diff: &str) -> Vec<&str> {
    let paths = diff.lines().flat_map(|line| {
        let paths: Vec<&str> = match line.split_once(' ') {
            Some(("---" | "+++", rest)) => rest.split('\t').take(1).collect(),
            Some(("diff", rest)) => rest.split(' ').collect(),
            _ => Vec::new(),
        };
        paths
            .into_iter()
            .filter_map(|path| Some(path.trim_end().split_once('/')?.1))
    });
    paths.collect()
}
