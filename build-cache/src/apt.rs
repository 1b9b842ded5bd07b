//! Downloads from Debian's archive with the host's apt, which is given a private state folder.
//!
//! Every package that is downloaded is recorded as an input of the stage.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::PoisonError;

use crate::{Error, Input, IoContext, Key, Origin, Result, Stage, Suite, files, mirror};

/// The kind of the cache entry that holds apt's package lists.
pub(crate) const LISTS_KIND: &str = "package-lists";

/// Debian's key 04B5 4C3C DCA7 9751 B16B  C6B5 2256 29DF 75B1 88BD, from `debian-archive-keyring`.
/// Ubuntu 22.04's copy of that package has no key that signs Debian 13.
const ARCHIVE_KEY: &str = include_str!("debian-archive-trixie-automatic.asc");

/// apt prefers no backport unless it is told to. Only the kernel's packages are wanted from there.
const PREFERENCES: &str = "Package: linux-*\nPin: release o=Debian Backports\nPin-Priority: 500\n";

/// Names another archive of debug packages: by its address, or by a line of `sources.list` without the `deb`.
const DEBUG_ARCHIVE_VARIABLE: &str = "LINGER_DEBUG_ARCHIVE";
const DEBUG_ARCHIVE: &str = "http://deb.debian.org/debian-debug";

/// An apt for one stage. Its package lists are fresh, and it believes that nothing is installed.
pub struct Apt<'a> {
    stage: &'a Stage<'a>,
    suite: Suite,
    state: PathBuf,
}

impl<'a> Apt<'a> {
    /// An apt for Debian 13.
    pub fn new(stage: &'a Stage<'a>) -> Result<Self> {
        Self::of(stage, Suite::Stable)
    }

    pub fn of(stage: &'a Stage<'a>, suite: Suite) -> Result<Self> {
        let apt = Self {
            stage,
            suite,
            state: stage.scratch().join(format!("apt-{}", suite.name())),
        };
        files::create_folder(&apt.state.join("archives/partial"))?;
        files::create_folder(&apt.state.join("empty"))?;
        files::write(&apt.state.join("status"), "")?;
        files::write(&apt.state.join("preferences"), PREFERENCES)?;
        files::write(&apt.sources(), apt.source_lines()?)?;

        // Each stage works on a copy of the lists, so that none waits for another's downloads.
        let lists = apt.state.join("lists");
        stage.in_work_tree(&Key::new(LISTS_KIND, suite.name()), |shared| {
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

    /// The `sources.list` of this apt's suite.
    pub fn sources(&self) -> PathBuf {
        self.state.join("sources.list")
    }

    /// Fails, as bad input, unless each of `names` is exactly the name of a package.
    pub fn check_names(&self, names: &[String]) -> Result<()> {
        let known = self.query(&["pkgnames"])?;
        let is_known = |name: &&String| known.lines().any(|line| line == *name);
        match names.iter().find(|name| !is_known(name)) {
            Some(name) => Err(self.unknown_package(name)?),
            None => Ok(()),
        }
    }

    fn unknown_package(&self, name: &str) -> Result<Error> {
        let (records, name) = (self.all_records()?, name.to_owned());
        Ok(match providers_in(&records, &name).as_slice() {
            [] => Error::UnknownPackage { name },
            providers => Error::BadInput(format!(
                "`{name}` is not a package, but a name that these provide: {}; name one of them",
                providers.join(", ")
            )),
        })
    }

    /// Fails, as bad input, if one system cannot have all of these packages.
    pub fn check_compatible(&self, packages: &[&str]) -> Result<()> {
        let mut install = self.command("apt-get");
        install.args(["install", "--simulate"]).args(packages);
        let plan = (install.env("LC_ALL", "C").output()).cannot("run", "apt-get")?;
        let plan = String::from_utf8_lossy(&plan.stdout);
        let unmet = plan.split_once("unmet dependencies:\n").map(|it| it.1);
        let lines = unmet.into_iter().flat_map(str::lines);
        match Vec::from_iter(lines.take_while(|it| it.starts_with(' ')).map(str::trim)).as_slice() {
            [] => Ok(()),
            reasons => Err(Error::BadInput(format!(
                "the guest cannot have these packages together with its own: {}",
                reasons.join("; ")
            ))),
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
        self.record_packages_in(&self.control(package)?);
        Ok(())
    }

    /// The size of a package's file.
    pub fn download_bytes(&self, package: &str) -> Result<u64> {
        let control = self.control(package)?;
        let size = control.lines().find_map(|it| it.strip_prefix("Size: "));
        (size.and_then(|it| it.parse().ok()))
            .ok_or_else(|| self.stage.failure(format!("{package} has no size")))
    }

    /// Downloads `packages`, without their dependencies, and returns their files.
    pub fn download(&self, packages: &[&str]) -> Result<Vec<PathBuf>> {
        let downloads = self.state.join("downloads");
        files::remove_folder(&downloads)?;
        files::create_folder(&downloads)?;
        let mut download = self.command("apt-get");
        download.arg("download").args(packages);
        self.stage.run(download.current_dir(&downloads))?;
        let archives = files::list(&downloads)?;
        for archive in &archives {
            let mut fields = Command::new("dpkg-deb");
            self.record_packages_in(&self.stage.capture_text(fields.arg("-f").arg(archive))?);
        }
        Ok(archives)
    }

    /// Unpacks `packages` into one folder, without their dependencies or their scripts.
    pub fn unpack(&self, packages: &[&str], folder: &Path) -> Result<()> {
        for archive in self.download(packages)? {
            unpack_package(self.stage, &archive, folder)?;
        }
        Ok(())
    }

    /// `packages`, and all that apt would install along with them on an empty system.
    pub fn with_dependencies(&self, packages: &[&str]) -> Result<Vec<String>> {
        let plan = self.simulate_install(packages)?;
        Ok(Vec::from_iter(planned("Inst", &plan).map(str::to_owned)))
    }

    /// From now on, apt believes that the packages in this `status` file of dpkg are installed.
    pub fn assume_installed(&self, status: &[u8]) -> Result<()> {
        files::write(&self.state.join("status"), status)
    }

    /// What apt would do to install `packages`, in lines that start with `Inst`, `Conf` or `Remv`.
    pub fn simulate_install(&self, packages: &[&str]) -> Result<String> {
        let mut install = self.command("apt-get");
        install.args(["install", "--simulate"]).args(packages);
        self.stage.capture_text(&mut install)
    }

    /// How much of a disk `packages` take together, without their dependencies.
    pub fn installed_kib(&self, packages: &[&str]) -> Result<u64> {
        let control = self.query(&[&["show", "--no-all-versions"], packages].concat())?;
        let sizes = (control.lines()).filter_map(|it| it.strip_prefix("Installed-Size: "));
        Ok(sizes.filter_map(|it| it.parse::<u64>().ok()).sum())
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

    /// The current version of every binary package in the suite.
    pub fn binary_packages(&self) -> Result<BTreeSet<Input>> {
        let control = self.all_records()?;
        Ok(Input::listed_in(&control, Origin::BinaryPackage(self.suite)).collect())
    }

    /// The control stanza of every binary package in the suite.
    pub fn all_records(&self) -> Result<String> {
        self.query(&["dumpavail"])
    }

    /// The newest version of a source package. The archive may list older ones too.
    pub(crate) fn source_package(&self, name: &str) -> Result<Option<Input>> {
        let control = self.query(&["showsrc", "--only-source", name])?;
        newest_of(Input::listed_in(&control, Origin::SourcePackage))
    }

    fn control(&self, package: &str) -> Result<String> {
        self.query(&["show", "--no-all-versions", package])
    }

    fn record_packages_in(&self, control: &str) {
        Input::listed_in(control, Origin::BinaryPackage(self.suite))
            .for_each(|input| self.stage.record(input));
    }

    fn source_lines(&self) -> Result<String> {
        let keyring = self.state.join("debian.asc");
        files::write(&keyring, ARCHIVE_KEY)?;
        let named = std::env::var(DEBUG_ARCHIVE_VARIABLE).unwrap_or_default();
        let signed = |address: &str| format!("[signed-by={}] {address}", keyring.display());
        let archive = match (self.suite, named.trim()) {
            (Suite::Debug, line) if line.contains(' ') => return Ok(format!("deb {line}\n")),
            (Suite::Debug, "") => signed(DEBUG_ARCHIVE),
            (Suite::Debug, address) => signed(address),
            // A test's archive comes with options of its own.
            _ => match self.mirror()? {
                own if cfg!(test) && own.starts_with('[') => own,
                address => signed(&address),
            },
        };
        Ok(self.suite.sources(&archive))
    }

    /// Finding the mirror is slow, so it is done once for each [`crate::Cache`].
    fn mirror(&self) -> Result<String> {
        let known = &self.stage.cache().archive;
        let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
        let mirror = known.take().map_or_else(|| mirror::find(self.stage), Ok)?;
        Ok(known.insert(mirror).clone())
    }

    fn update(&self, lists: &Path) -> Result<()> {
        let fresh = &self.stage.cache().suites_with_fresh_lists;
        let mut fresh = fresh.lock().unwrap_or_else(PoisonError::into_inner);
        if !fresh.contains(&self.suite) {
            self.configure(lists)?;
            files::create_folder(&lists.join("partial"))?;
            let mut update = self.command("apt-get");
            // apt would index the shared lists, but each stage has to index its own copy anyway.
            update.args(["update", "-o", "pkgCacheFile::Generate=false"]);
            self.stage.run(&mut update).map_err(|error| match error {
                Error::StageFailed { .. } => self.stage.failure(format!(
                    "cannot fetch Debian's package lists; check the network, \
                     or name another mirror in {}",
                    match self.suite {
                        Suite::Debug => DEBUG_ARCHIVE_VARIABLE,
                        _ => "LINGER_DEBIAN_MIRROR",
                    }
                )),
                other => other,
            })?;
            fresh.push(self.suite);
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

/// The packages for which a plan of [`Apt::simulate_install`] has this action, such as `Inst`.
pub fn planned<'a>(action: &str, plan: &'a str) -> impl Iterator<Item = &'a str> {
    let words = plan.lines().map(|line| line.split(' '));
    words.filter_map(move |mut words| (words.next()? == action).then(|| words.next())?)
}

/// The packages among these control stanzas that provide a virtual package.
fn providers_in<'a>(records: &'a str, name: &str) -> Vec<&'a str> {
    let providers = records.split("\n\n").filter_map(|stanza| {
        let field = |key: &str| stanza.lines().find_map(|it| it.strip_prefix(key));
        let mut provided = field("Provides: ")?.split(", ");
        provided.find(|it| it.split(' ').next() == Some(name))?;
        field("Package: ")
    });
    Vec::from_iter(BTreeSet::from_iter(providers))
}

/// Unpacks a `.deb` into `folder`, without running its scripts.
pub fn unpack_package(stage: &Stage, archive: &Path, folder: &Path) -> Result<()> {
    let name = archive.file_name().unwrap_or_default().display();
    stage.detail(&format!("unpacking {name}"));
    files::create_folder(folder)?;
    stage.run(Command::new("dpkg-deb").arg("-x").arg(archive).arg(folder))
}

/// The package with the highest version, in dpkg's order.
pub fn newest_of(packages: impl IntoIterator<Item = Input>) -> Result<Option<Input>> {
    let mut newest: Option<Input> = None;
    for package in packages {
        match &newest {
            Some(other) if !is_newer(&package.version, &other.version)? => {}
            _ => newest = Some(package),
        }
    }
    Ok(newest)
}

fn is_newer(version: &str, other: &str) -> Result<bool> {
    let mut dpkg = Command::new("dpkg");
    dpkg.args(["--compare-versions", version, "gt", other]);
    Ok(dpkg.status().cannot("run", "dpkg")?.success())
}
