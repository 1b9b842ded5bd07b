//! Linux's source, as Debian ships it.

use std::path::{Path, PathBuf};
use std::process::Command;

use linger_build_cache::{Apt, Cache, DEBIAN_SUITE, Key, Origin, PatchTarget, Result, files};

use super::tree::Tree;

const PACKAGE: &str = "linux-source-6.12";

pub(super) const PATCH_TARGET: PatchTarget = PatchTarget {
    origin: Origin::BinaryPackage,
    package: PACKAGE,
    known_to_fit: "6.12.117-1",
};

pub(super) fn is_linux(folder: &Path) -> bool {
    ["Kbuild", "Makefile", "arch/x86/Kconfig"]
        .iter()
        .all(|it| folder.join(it).is_file())
}

/// Debian's source, unpacked. It is in the cache, and must not be changed.
pub fn stock_tree(cache: &Cache) -> Result<PathBuf> {
    let folder = cache.artefact(&key(), "Fetching Linux's source", |stage| {
        let unpacked = stage.scratch().join("unpacked");
        Apt::new(stage)?.unpack(&[PACKAGE], &unpacked)?;
        let tree = stage.output().join("tree");
        files::create_folder(&tree)?;
        stage.detail("unpacking the source");
        let mut tar = Command::new("tar");
        // xz decompresses on every core from version 5.4, and older versions ignore the option.
        tar.env("XZ_DEFAULTS", "--threads=0");
        tar.args([
            "--extract",
            "--no-same-owner",
            "--strip-components=1",
            "--file",
        ]);
        stage.run(
            tar.arg(unpacked.join(format!("usr/src/{PACKAGE}.tar.xz")))
                .current_dir(&tree),
        )?;
        files::write(
            &stage.output().join("listing"),
            Tree::scan(&tree)?.listing(),
        )
    })?;
    Ok(folder.join("tree"))
}

/// The files of the folder that [`stock_tree`] returned, from the listing that is saved beside it.
pub(super) fn listed(root: &Path) -> Result<Tree> {
    let listing = files::read_text(&root.with_file_name("listing"))?;
    Ok(Tree::listed(root, &listing))
}

fn key() -> Key {
    Key::new("kernel-source", PACKAGE).input(DEBIAN_SUITE)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use linger_build_cache::{Error, Input};

    use super::*;
    use crate::kernel::{Kernel, KernelSource, KernelSpec};

    /// Builds a kernel from a cached source in which no patch finds what it expects.
    fn error_with_changed_source(source: KernelSource, users_patch: &str) -> Error {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::open_at(folder.path(), Arc::new(|_| {})).unwrap();
        let planted = cache.artefact(&key(), "Planting a source", |stage| {
            stage.record(Input::new(Origin::BinaryPackage, PACKAGE, "6.12.999-1"));
            let tree = stage.output().join("tree");
            files::write(&tree.join("mm/Makefile"), "rewritten\n")?;
            files::write(
                &stage.output().join("listing"),
                Tree::scan(&tree)?.listing(),
            )
        });
        planted.unwrap();
        let patch = folder.path().join("mine.patch");
        files::write(&patch, users_patch).unwrap();
        let spec = KernelSpec {
            source,
            patches: vec![patch],
            ..KernelSpec::default()
        };
        Kernel::build(&cache, &spec).err().unwrap()
    }

    const STALE: &str =
        "--- a/mm/Makefile\n+++ b/mm/Makefile\n@@ -1 +1 @@\n-no such line\n+other\n";

    #[test]
    fn an_own_patch_that_stops_applying_is_not_the_users_fault() {
        let error = error_with_changed_source(KernelSource::Secure, STALE);
        assert!(!error.is_bad_input(), "{error}");
        for words in [
            "linger's own patch defences/secure-deallocation/0001-",
            "version 6.12.999-1 of Debian's package linux-source-6.12",
            "patching file mm/Makefile\n  | Hunk #1 FAILED",
            PATCH_TARGET.known_to_fit,
        ] {
            assert!(error.to_string().contains(words), "{error}");
        }
    }

    #[test]
    fn a_users_patch_that_does_not_apply_is_bad_input() {
        let error = error_with_changed_source(KernelSource::Stock, STALE);
        assert!(error.is_bad_input(), "{error}");
        for words in [
            "mine.patch does not apply",
            "Hunk #1 FAILED",
            "-no such line",
        ] {
            assert!(error.to_string().contains(words), "{error}");
        }
    }
}
