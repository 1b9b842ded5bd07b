//! Debian 13 with a guest's packages, as an ext4 image without any of linger's own files.
//!
//! The image is cached separately from the root disk, so that a change to the agent or to a boot
//! script does not install Debian again.

use std::path::PathBuf;

use linger_build_cache::{Apt, Cache, DEBIAN_SUITE, Key, Result, files};

use crate::embedded::Script;

/// Every guest has these packages, besides Debian's essential ones.
pub(crate) const ALWAYS_INSTALLED: [&str; 4] = ["busybox", "login", "netbase", "passwd"];

const AS_ROOT: Script = Script {
    name: "bootstrap-as-root.sh",
    text: include_str!("../scripts/bootstrap-as-root.sh"),
};
const UNPRIVILEGED: Script = Script {
    name: "bootstrap-unprivileged.sh",
    text: include_str!("../scripts/bootstrap-unprivileged.sh"),
};
const PACK: Script = Script {
    name: "pack-root.sh",
    text: include_str!("../scripts/pack-root.sh"),
};

pub(crate) struct BaseSystem {
    /// Sorted, with no repeats, and none of those that are always installed.
    pub packages: Vec<String>,
}

impl BaseSystem {
    pub fn new(packages: &[String]) -> Self {
        let mut packages = packages.to_vec();
        packages.retain(|it| !ALWAYS_INSTALLED.contains(&it.as_str()));
        packages.sort();
        packages.dedup();
        Self { packages }
    }

    /// A key that changes with this system's inputs, and is the same for every user.
    pub fn key(&self, kind: &'static str) -> Key {
        let name = match self.packages.as_slice() {
            [] => "no extra packages".to_owned(),
            packages => packages.join(", "),
        };
        Key::new(kind, name)
            .input(DEBIAN_SUITE)
            .inputs(ALWAYS_INSTALLED)
            .inputs(&self.packages)
            .inputs([AS_ROOT.text, UNPRIVILEGED.text, PACK.text])
    }

    /// Fails, as bad input, if Debian has no such system.
    pub fn check(&self, apt: &Apt) -> Result<()> {
        apt.check_names(&self.packages)?;
        let names = self.packages.iter().map(String::as_str);
        apt.check_compatible(&Vec::from_iter(names.chain(ALWAYS_INSTALLED)))
    }

    pub fn build(&self, cache: &Cache) -> Result<PathBuf> {
        let folder = cache.artefact(&self.key("debian"), "Installing Debian", |stage| {
            let apt = Apt::new(stage)?;
            self.check(&apt)?;
            let mut bootstrap = bootstrap().command(stage)?;
            bootstrap
                .env("SUITE", DEBIAN_SUITE)
                .env("PRIVATE_APT_CONFIG", apt.config())
                .env("PRIVATE_APT_SOURCES", apt.sources())
                .env("PACK", PACK.install(stage)?)
                .env("IMAGE", stage.output().join("root.ext4"));
            stage.run(bootstrap.args(ALWAYS_INSTALLED).args(&self.packages))?;
            // Both scripts leave the installed system in `root`.
            let status = files::read(&stage.scratch().join("root/var/lib/dpkg/status"))?;
            stage.record_packages_in(&String::from_utf8_lossy(&status));
            Ok(())
        })?;
        Ok(folder.join("root.ext4"))
    }
}

fn bootstrap() -> Script {
    match rustix::process::geteuid().is_root() {
        true => AS_ROOT,
        false => UNPRIVILEGED,
    }
}
