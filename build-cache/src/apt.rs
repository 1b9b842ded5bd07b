//! Downloads from Debian 13 with the host's apt, which is given a private state folder.
//!
//! Every package that is downloaded is recorded as an input of the stage.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::PoisonError;

use crate::{Error, Input, IoContext, Key, Origin, Result, Stage, files, mirror};

pub const DEBIAN_SUITE: &str = "trixie";

/// The kind of the cache entry that holds apt's package lists.
pub(crate) const LISTS_KIND: &str = "package-lists";

/// Debian's key 04B5 4C3C DCA7 9751 B16B  C6B5 2256 29DF 75B1 88BD, from `debian-archive-keyring`.
/// Ubuntu 22.04's copy of that package has no key that signs Debian 13.
const ARCHIVE_KEY: &str = include_str!("debian-archive-trixie-automatic.asc");

/// An apt for one stage. Its package lists are fresh, and it believes that nothing is installed.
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

        let source = format!("{} {DEBIAN_SUITE} main", apt.archive()?);
        files::write(&apt.sources(), format!("deb {source}\ndeb-src {source}\n"))?;

        // Each stage works on a copy of the lists, so that none waits for another's downloads.
        let lists = apt.state.join("lists");
        stage.in_work_tree(&Key::new(LISTS_KIND, DEBIAN_SUITE), |shared| {
            apt.update(shared)?;
            stage.run(Command::new("cp").arg("-aT").arg(shared).arg(&lists))
        })?;
        apt.configure(&lists)?;
        Ok(apt)
    }

    /// The file to pass to `apt-get --config-file`.
    pub fn config(&self) -> PathBuf {
        self.state.join("apt.conf")
    }

    /// A `sources.list` for Debian 13.
    pub fn sources(&self) -> PathBuf {
        self.state.join("sources.list")
    }

    /// Fails, as bad input, unless each of `names` is exactly the name of a package.
    pub fn check_names(&self, names: &[String]) -> Result<()> {
        let known = self.query(&["pkgnames"])?;
        let is_known = |name: &&String| known.lines().any(|line| line == *name);
        match names.iter().find(|name| !is_known(name)) {
            Some(name) => Err(Error::UnknownPackage { name: name.clone() }),
            None => Ok(()),
        }
    }

    /// The packages that `package` depends on directly.
    pub fn dependencies(&self, package: &str) -> Result<Vec<String>> {
        let listing = self.query(&["depends", package])?;
        let lines = listing.lines().map(str::trim);
        let names = lines.filter_map(|line| line.strip_prefix("Depends: "));
        Ok(names.map(str::to_owned).collect())
    }

    /// Records the current version of a package that affects the build but is not downloaded.
    pub fn record(&self, package: &str) -> Result<()> {
        let control = self.query(&["show", "--no-all-versions", package])?;
        self.stage.record_packages_in(&control);
        Ok(())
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
            let mut fields = Command::new("dpkg-deb");
            let control = self.stage.capture_text(fields.arg("-f").arg(&archive))?;
            self.stage.record_packages_in(&control);
            let mut extract = Command::new("dpkg-deb");
            self.stage.run(extract.arg("-x").arg(archive).arg(folder))?;
        }
        files::remove_folder(&downloads)
    }

    /// Downloads the tarballs of a source package into `folder`.
    pub fn download_source(&self, package: &str, folder: &Path) -> Result<()> {
        let source = self.source_package(package)?.ok_or_else(|| {
            let cause = format!("Debian 13 has no source package named `{package}`");
            self.stage.failure(cause)
        })?;
        files::create_folder(folder)?;
        let mut download = self.command("apt-get");
        download.args(["source", "--download-only", "--tar-only", "--only-source"]);
        download.arg(format!("{package}={}", source.version));
        self.stage.record(source);
        self.stage.run(download.current_dir(folder))
    }

    /// The current version of every binary package in the archive.
    pub(crate) fn binary_packages(&self) -> Result<BTreeSet<Input>> {
        let control = self.query(&["dumpavail"])?;
        Ok(Input::listed_in(&control, Origin::BinaryPackage).collect())
    }

    /// The newest version of a source package. The archive may list older ones too.
    pub(crate) fn source_package(&self, name: &str) -> Result<Option<Input>> {
        let control = self.query(&["showsrc", "--only-source", name])?;
        let mut newest: Option<Input> = None;
        for source in Input::listed_in(&control, Origin::SourcePackage) {
            match &newest {
                Some(other) if !is_newer(&source.version, &other.version)? => {}
                _ => newest = Some(source),
            }
        }
        Ok(newest)
    }

    /// The options and the address that start the archive's lines in `sources.list`.
    /// Finding the mirror is slow, so it is done once for each [`crate::Cache`].
    fn archive(&self) -> Result<String> {
        let keyring = self.state.join("debian.asc");
        files::write(&keyring, ARCHIVE_KEY)?;
        let known = &self.stage.cache().archive;
        let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
        let archive = match known.take() {
            Some(archive) => archive,
            None => format!("[signed-by=@KEYRING@] {}", mirror::find(self.stage)?),
        };
        let archive = known.insert(archive);
        Ok(archive.replace("@KEYRING@", &keyring.to_string_lossy()))
    }

    fn update(&self, lists: &Path) -> Result<()> {
        let is_fresh = &self.stage.cache().package_lists_are_fresh;
        let mut is_fresh = is_fresh.lock().unwrap_or_else(PoisonError::into_inner);
        if !*is_fresh {
            self.configure(lists)?;
            files::create_folder(&lists.join("partial"))?;
            let mut update = self.command("apt-get");
            // apt would index the shared lists, but each stage has to index its own copy anyway.
            update.args(["update", "-o", "pkgCacheFile::Generate=false"]);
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

    fn query(&self, arguments: &[&str]) -> Result<String> {
        (self.stage).capture_text(self.command("apt-cache").args(arguments))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.arg("-q").arg("--config-file").arg(self.config());
        command
    }
}

fn is_newer(version: &str, other: &str) -> Result<bool> {
    let mut dpkg = Command::new("dpkg");
    dpkg.args(["--compare-versions", version, "gt", other]);
    Ok(dpkg.status().cannot("run", "dpkg")?.success())
}
