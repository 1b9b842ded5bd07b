//! Linux's source, as Debian ships it.

use std::path::{Path, PathBuf};
use std::process::Command;

use linger_build_cache::{Apt, Cache, Key, Origin, PatchTarget, Result, Suite, files};

use super::tree::Tree;

/// This package depends on the package of a suite's newest source.
const METAPACKAGE: &str = "linux-source";

/// A version of Linux whose source Debian serves, and to which linger's patches are ported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linux {
    /// Debian 13's own.
    Stable,
    /// The newest that is backported to Debian 13.
    Newest,
}

pub(super) fn is_linux(folder: &Path) -> bool {
    ["Kbuild", "Makefile", "arch/x86/Kconfig"]
        .iter()
        .all(|it| folder.join(it).is_file())
}

/// The source of `stock`. See [`Linux::tree`].
pub fn stock_tree(cache: &Cache) -> Result<PathBuf> {
    Linux::Stable.tree(cache)
}

impl Linux {
    fn suite(self) -> Suite {
        match self {
            Self::Stable => Suite::Stable,
            Self::Newest => Suite::Backports,
        }
    }

    pub(super) fn patch_target(self) -> PatchTarget {
        let (package, known_to_fit) = match self {
            Self::Stable => ("linux-source-6.12", "6.12.117-1"),
            Self::Newest => (METAPACKAGE, "7.3.8-1~bpo13+1"),
        };
        PatchTarget {
            origin: Origin::BinaryPackage(self.suite()),
            package,
            known_to_fit,
        }
    }

    fn key(self) -> Key {
        Key::new("kernel-source", self.patch_target().package).input(self.suite().name())
    }

    /// Debian's source, unpacked. It is in the cache, and must not be changed.
    pub fn tree(self, cache: &Cache) -> Result<PathBuf> {
        let folder = cache.artefact(&self.key(), "Fetching Linux's source", |stage| {
            let apt = Apt::of(stage, self.suite())?;
            let mut package = self.patch_target().package.to_owned();
            if package == METAPACKAGE {
                apt.record(METAPACKAGE)?;
                package = (apt.dependencies(METAPACKAGE)?.into_iter())
                    .find(|name| name.starts_with(METAPACKAGE))
                    .ok_or_else(|| stage.failure(format!("{METAPACKAGE} depends on no source")))?;
            }
            let unpacked = stage.scratch().join("unpacked");
            apt.unpack(&[&package], &unpacked)?;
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
                tar.arg(unpacked.join(format!("usr/src/{package}.tar.xz")))
                    .current_dir(&tree),
            )?;
            files::write(
                &stage.output().join("listing"),
                Tree::scan(&tree)?.listing(),
            )
        })?;
        Ok(folder.join("tree"))
    }
}

/// The files of the folder that [`Linux::tree`] returned, from the listing that is saved beside it.
pub(super) fn listed(root: &Path) -> Result<Tree> {
    let listing = files::read_text(&root.with_file_name("listing"))?;
    Ok(Tree::listed(root, &listing))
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
        let planted = cache.artefact(&Linux::Stable.key(), "Planting a source", |stage| {
            let target = Linux::Stable.patch_target();
            stage.record(Input::new(target.origin, target.package, "6.12.999-1"));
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
        let error = error_with_changed_source(KernelSource::Secure(Linux::Stable), STALE);
        assert!(!error.is_bad_input(), "{error}");
        for words in [
            "linger's own patch defences/secure-deallocation/0001-",
            "version 6.12.999-1 of Debian's package linux-source-6.12",
            "patching file mm/Makefile\n  | Hunk #1 FAILED",
            Linux::Stable.patch_target().known_to_fit,
        ] {
            assert!(error.to_string().contains(words), "{error}");
        }
    }

    #[test]
    fn a_users_patch_that_does_not_apply_is_bad_input() {
        let error = error_with_changed_source(KernelSource::Stock(Linux::Stable), STALE);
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
