//! QEMU's source from Debian, with the Python tools that its build needs.

use std::path::PathBuf;
use std::process::Command;

use linger_build_cache::{Apt, Cache, DEBIAN_SUITE, Key, Result, files};

/// Too old, or missing, on some of our hosts. All are pure Python.
const PYTHON_TOOLS: [&str; 3] = ["meson", "python3-distlib", "python3-pycotap"];

pub(crate) struct Source {
    /// Debian's orig tarball, unpacked. Never changed.
    pub tree: PathBuf,
    pub python_path: PathBuf,
    pub version: String,
}

impl Source {
    pub fn fetch(cache: &Cache) -> Result<Self> {
        let key = Key::new("qemu-source", DEBIAN_SUITE).inputs(PYTHON_TOOLS);
        let folder = cache.artefact(&key, "Fetching QEMU's source", |stage| {
            let apt = Apt::new(stage)?;
            apt.unpack(&PYTHON_TOOLS, &stage.output().join("tools"))?;

            let downloads = stage.scratch().join("downloads");
            apt.download_source("qemu", &downloads)?;
            let tarball = files::list(&downloads)?
                .into_iter()
                .find(|path| path.to_string_lossy().ends_with(".orig.tar.xz"))
                .ok_or_else(|| stage.failure("Debian's qemu has no .orig.tar.xz"))?;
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
