//! The host's apt, pointed at Debian 13 and at a state folder of our own.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::PoisonError;

use crate::{Error, Key, Result, Stage, files};

pub const DEBIAN_SUITE: &str = "trixie";

const DEFAULT_MIRROR: &str = "http://deb.debian.org/debian";

/// Debian's key 04B5 4C3C DCA7 9751 B16B  C6B5 2256 29DF 75B1 88BD, from `debian-archive-keyring`.
/// Ubuntu 22.04's copy of that package has no key that signs Debian 13.
const ARCHIVE_KEY: &str = include_str!("debian-archive-trixie-automatic.asc");

/// apt for one stage, with fresh package lists and nothing installed.
pub struct Apt<'a> {
    stage: &'a Stage<'a>,
    state: PathBuf,
}

impl<'a> Apt<'a> {
    pub fn new(stage: &'a Stage<'a>) -> Result<Self> {
        let apt = Self {
            stage,
            state: stage.scratch().join("apt"),
        };
        files::create_folder(&apt.state.join("archives/partial"))?;
        files::create_folder(&apt.state.join("empty"))?;
        files::write(&apt.state.join("status"), "")?;

        let keyring = apt.state.join("debian.asc");
        files::write(&keyring, ARCHIVE_KEY)?;
        let mirror = find_mirror(stage)?;
        let source = format!(
            "[signed-by={}] {mirror} {DEBIAN_SUITE} main",
            keyring.display()
        );
        files::write(&apt.sources(), format!("deb {source}\ndeb-src {source}\n"))?;

        // Each stage works on a copy of the lists, so that none waits for another's downloads.
        let lists = apt.state.join("lists");
        stage.in_work_tree(&Key::new("package-lists", DEBIAN_SUITE), |shared| {
            apt.update(shared)?;
            stage.run(Command::new("cp").arg("-aT").arg(shared).arg(&lists))
        })?;
        apt.configure(&lists)?;
        Ok(apt)
    }

    /// For `apt-get --config-file`.
    pub fn config(&self) -> PathBuf {
        self.state.join("apt.conf")
    }

    /// A `sources.list` for Debian 13.
    pub fn sources(&self) -> PathBuf {
        self.state.join("sources.list")
    }

    /// Fails, as bad input, unless each of `names` is exactly the name of a package.
    pub fn check_names(&self, names: &[String]) -> Result<()> {
        let known = text(self.stage, self.command("apt-cache").arg("pkgnames"))?;
        let is_known = |name: &&String| known.lines().any(|line| line == *name);
        match names.iter().find(|name| !is_known(name)) {
            Some(name) => Err(Error::UnknownPackage { name: name.clone() }),
            None => Ok(()),
        }
    }

    /// The packages that `package` depends on directly.
    pub fn dependencies(&self, package: &str) -> Result<Vec<String>> {
        let mut depends = self.command("apt-cache");
        let listing = text(self.stage, depends.args(["depends", package]))?;
        let lines = listing.lines().map(str::trim);
        let names = lines.filter_map(|line| line.strip_prefix("Depends: "));
        Ok(names.map(str::to_owned).collect())
    }

    /// Unpacks `packages` into one folder, without their dependencies or their scripts.
    pub fn unpack(&self, packages: &[&str], folder: &Path) -> Result<()> {
        let downloads = self.state.join("downloads");
        files::create_folder(&downloads)?;
        files::create_folder(folder)?;
        let mut download = self.command("apt-get");
        download.arg("download").args(packages);
        self.stage.run(download.current_dir(&downloads))?;
        for archive in files::list(&downloads)? {
            let name = archive.file_name().unwrap_or_default().display();
            self.stage.detail(&format!("unpacking {name}"));
            let mut extract = Command::new("dpkg-deb");
            self.stage.run(extract.arg("-x").arg(archive).arg(folder))?;
        }
        files::remove_folder(&downloads)
    }

    /// Downloads the tarballs of a source package into `folder`.
    pub fn download_source(&self, package: &str, folder: &Path) -> Result<()> {
        files::create_folder(folder)?;
        let mut download = self.command("apt-get");
        download.args([
            "source",
            "--download-only",
            "--tar-only",
            "--only-source",
            package,
        ]);
        self.stage.run(download.current_dir(folder))
    }

    fn update(&self, lists: &Path) -> Result<()> {
        let is_fresh = &self.stage.cache().package_lists_are_fresh;
        let mut is_fresh = is_fresh.lock().unwrap_or_else(PoisonError::into_inner);
        if !*is_fresh {
            self.configure(lists)?;
            files::create_folder(&lists.join("partial"))?;
            let mut update = self.command("apt-get");
            update.args(["update", "-o", "Dir::Cache::pkgcache="]);
            self.stage.run(&mut update).map_err(|error| match error {
                Error::StageFailed { .. } => self.stage.failure(
                    "cannot fetch Debian's package lists; check the network, \
                     or name another mirror in LINGER_DEBIAN_MIRROR",
                ),
                other => other,
            })?;
            *is_fresh = true;
        }
        Ok(())
    }

    fn configure(&self, lists: &Path) -> Result<()> {
        let config = include_str!("apt.conf")
            .replace("@STATE@", &self.state.to_string_lossy())
            .replace("@LISTS@", &lists.to_string_lossy());
        files::write(&self.config(), config)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.arg("-q").arg("--config-file").arg(self.config());
        command
    }
}

fn text(stage: &Stage, command: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&stage.capture(command)?).into_owned())
}

fn find_mirror(stage: &Stage) -> Result<String> {
    if let Ok(mirror) = env::var("LINGER_DEBIAN_MIRROR")
        && !mirror.is_empty()
    {
        return Ok(mirror);
    }
    // Labels come from the host's package lists, which a fresh container does not have.
    let format = "--format=$(REPO_URI)|$(RELEASE)|$(COMPONENT)|$(LABEL)";
    let mut targets = Command::new("apt-get");
    let mut listing = text(stage, targets.args(["indextargets", format]))?;
    listing += &text(stage, targets.arg("--no-release-info"))?;
    Ok(debian_mirror_in(&listing).unwrap_or(DEFAULT_MIRROR).into())
}

fn debian_mirror_in(listing: &str) -> Option<&str> {
    let targets = || {
        let lines = listing.lines();
        lines.filter_map(|line| <[&str; 4]>::try_from(line.split('|').collect::<Vec<_>>()).ok())
    };
    let labelled = targets().find(|[.., label]| *label == "Debian");
    let likely = targets().find(|[uri, release, component, _]| {
        (uri.ends_with("/debian/") || uri.ends_with("/debian.list/"))
            && ["bookworm", DEBIAN_SUITE].contains(release)
            && *component == "main"
    });
    labelled.or(likely).map(|[uri, ..]| uri)
}

#[cfg(test)]
mod tests {
    use super::debian_mirror_in;

    #[test]
    fn finds_debian_among_other_sources() {
        let others = "http://a.example/debian/|bookworm|stable|Vendor\n\
                      http://b.example/debian-security/|bookworm-security|main|Debian-Security\n\
                      http://c.example/ubuntu/|noble|main|Ubuntu\n";
        assert_eq!(debian_mirror_in(others), None);

        let unlabelled = format!("{others}http://d.example/debian/|trixie|main|$(LABEL)\n");
        assert_eq!(
            debian_mirror_in(&unlabelled),
            Some("http://d.example/debian/")
        );

        let labelled = format!("{unlabelled}http://e.example/pool/|stable|main|Debian\n");
        assert_eq!(debian_mirror_in(&labelled), Some("http://e.example/pool/"));
    }
}
