//! QEMU's source from Debian, with the Python tools that its build needs.

use std::path::PathBuf;
use std::process::Command;

use linger_build_cache::{Apt, Cache, DEBIAN_SUITE, Key, Origin, PatchTarget, Result, files};

pub(crate) const PATCH_TARGET: PatchTarget = PatchTarget {
    origin: Origin::SourcePackage,
    package: "qemu",
    known_to_fit: "1:10.0.13+ds-0+deb13u1",
};

/// These come from Debian 13 because some supported hosts lack them or have old versions. They
/// are pure Python, so they run on any host.
const PYTHON_TOOLS: [&str; 3] = ["meson", "python3-distlib", "python3-pycotap"];

pub(crate) struct Source {
    /// The upstream tarball from Debian's source package, unpacked. It must not be changed.
    pub tree: PathBuf,
    pub python_path: PathBuf,
    pub version: String,
}

impl Source {
    pub fn fetch(cache: &Cache) -> Result<Self> {
        let folder = cache.artefact(&key(), "Fetching QEMU's source", |stage| {
            let apt = Apt::new(stage)?;
            apt.unpack(&PYTHON_TOOLS, &stage.output().join("tools"))?;

            let downloads = stage.scratch().join("downloads");
            apt.download_source(PATCH_TARGET.package, &downloads)?;
            let tarball = files::list(&downloads)?
                .into_iter()
                .find(|path| path.to_string_lossy().ends_with(".orig.tar.xz"))
                .ok_or_else(|| stage.failure("Debian's source package qemu has no .orig.tar.xz"))?;
            let tree = stage.output().join("tree");
            files::create_folder(&tree)?;
            stage.detail("unpacking the source");
            let mut tar = Command::new("tar");
            tar.args(["--extract", "--no-same-owner", "--strip-components=1"]);
            stage.run(tar.arg("--file").arg(tarball).current_dir(tree))
        })?;
        Ok(Self {
            version: files::read_text(&folder.join("tree/VERSION"))?
                .trim()
                .into(),
            tree: folder.join("tree"),
            python_path: folder.join("tools/usr/lib/python3/dist-packages"),
        })
    }
}

fn key() -> Key {
    Key::new("qemu-source", DEBIAN_SUITE).inputs(PYTHON_TOOLS)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use linger_build_cache::Input;

    use super::*;

    /// Builds QEMU from a cached source in which the first patch finds nothing that it expects.
    fn error_with_changed_source(version: Option<&str>) -> String {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::open_at(folder.path(), Arc::new(|_| {})).unwrap();
        let planted = cache.artefact(&key(), "Planting a source", |stage| {
            if let Some(version) = version {
                stage.record(Input::new(Origin::SourcePackage, "qemu", version));
            }
            files::write(&stage.output().join("tree/VERSION"), "99.0.0")?;
            files::write(&stage.output().join("tree/meson.build"), "rewritten\n")
        });
        planted.unwrap();
        let error = crate::library(&cache).unwrap_err();
        assert!(!error.is_bad_input(), "{error}");
        error.to_string()
    }

    #[test]
    fn a_patch_that_stops_applying_is_named_with_its_hunk_and_both_versions() {
        let message = error_with_changed_source(Some("1:99.0.0-1"));
        for words in [
            "linger's own patch 0001-",
            "version 1:99.0.0-1 of Debian's package qemu",
            "patching file meson.build\n  | Hunk #1 FAILED",
            "not in your input",
            PATCH_TARGET.known_to_fit,
        ] {
            assert!(message.contains(words), "{message}");
        }
    }

    #[test]
    fn a_source_without_a_record_has_an_unknown_version() {
        let message = error_with_changed_source(None);
        assert!(message.contains("qemu (version unknown)"), "{message}");
    }
}
