//! Packages that are small enough for the guest to install by itself.
//!
//! That needs no new disk and no new boot. But dpkg is slow in the emulator, and each play has to
//! load what it wrote, so larger packages get a root disk of their own.

use std::path::{Path, PathBuf};
use std::process::Command;

use linger_build_cache::{Apt, Cache, Result, Stage, files, planned};

use crate::base_system::{ALWAYS_INSTALLED, BaseSystem};
use crate::{FileKind, GuestFile, root_disk, run_disk};

/// The limits for all that must be installed, dependencies included.
const MAX_KIB: u64 = 8 << 10;
const MAX_PACKAGES: usize = 8;

const INSTALL: &str = include_str!("../scripts/install-in-guest.sh");
/// Where the archive puts its files. The script removes that folder.
const FOLDER: &str = "/var/tmp/linger-packages";
const ARCHIVE: &str = "packages.tar";
const LISTS: &str = "lists";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddedPackages {
    /// An archive for the run disk.
    pub archive: PathBuf,
    /// The command that installs the packages once that is unpacked.
    pub command: String,
    /// A folder with a `PACKAGE.list` of each one's files, in dpkg's format.
    pub lists: PathBuf,
}

/// Gives what adds `packages` to a guest that has none, or `None` if they need their own root disk.
pub(crate) fn build(cache: &Cache, packages: &[String]) -> Result<Option<AddedPackages>> {
    let system = BaseSystem::new(packages);
    if system.packages.is_empty() {
        return Ok(None);
    }
    let key = (system.key("added-packages").input(INSTALL))
        .inputs([MAX_KIB, MAX_PACKAGES as u64].map(u64::to_le_bytes));
    let folder = cache.artefact(&key, "Fetching the guest's packages", |stage| {
        let apt = Apt::new(stage)?;
        system.check(&apt)?;
        let names = Vec::from_iter(system.packages.iter().map(String::as_str));
        // A large set must not wait for a disk that it has no use for.
        let has_disk = root_disk::build(&cache.without_builds(), &[], false).is_ok();
        if !has_disk && !is_small(&apt, &beyond_the_base(&apt, &names)?)? {
            return Ok(());
        }
        let disk = root_disk::build(cache, &[], false)?;
        let mut debugfs = Command::new("debugfs");
        debugfs.args(["-R", "cat /var/lib/dpkg/status"]).arg(&disk);
        apt.assume_installed(&stage.capture(&mut debugfs)?)?;
        let plan = apt.simulate_install(&names)?;
        let new = Vec::from_iter(planned("Inst", &plan));
        if planned("Remv", &plan).next().is_none() && is_small(&apt, &new)? {
            stage.record_inputs_of(&disk);
            pack(stage, &apt, &new, &plan)?;
        }
        Ok(())
    })?;
    let archive = folder.join(ARCHIVE);
    Ok(archive.exists().then(|| AddedPackages {
        archive,
        command: format!("sh {FOLDER}/install"),
        lists: folder.join(LISTS),
    }))
}

fn beyond_the_base(apt: &Apt, names: &[&str]) -> Result<Vec<String>> {
    let base = [&["?essential"], &ALWAYS_INSTALLED[..]].concat();
    let has = apt.with_dependencies(&base)?;
    let mut needs = apt.with_dependencies(&[&base, names].concat())?;
    needs.retain(|it| !has.contains(it));
    Ok(needs)
}

fn is_small(apt: &Apt, packages: &[impl AsRef<str>]) -> Result<bool> {
    let names = Vec::from_iter(packages.iter().map(AsRef::as_ref));
    Ok(names.is_empty() || names.len() <= MAX_PACKAGES && apt.installed_kib(&names)? <= MAX_KIB)
}

/// Gives dpkg's arguments for apt's `plan`, one call on each line.
fn dpkg_calls(plan: &str) -> String {
    let actions = Vec::from_iter(plan.lines().filter_map(|line| {
        let (word, rest) = line.split_once(' ')?;
        let name = rest.split(' ').next()?;
        match word {
            "Inst" => Some(("--unpack", format!(" {name}.deb"))),
            "Conf" => Some(("--configure", format!(" {name}"))),
            _ => None,
        }
    }));
    let calls = actions.chunk_by(|a, b| a.0 == b.0).map(|call| {
        let operands = String::from_iter(call.iter().map(|it| it.1.as_str()));
        format!("{}{operands}\n", call[0].0)
    });
    calls.collect()
}

fn pack(stage: &Stage, apt: &Apt, packages: &[&str], plan: &str) -> Result<()> {
    let file = |name: &str, contents: Vec<u8>| GuestFile {
        path: Path::new(FOLDER).join(name),
        mode: 0o644,
        kind: FileKind::Regular(contents),
    };
    let mut all = vec![
        file("install", INSTALL.into()),
        file("calls", dpkg_calls(plan).into()),
    ];
    let lists = stage.output().join(LISTS);
    files::create_folder(&lists)?;
    let archives = match packages {
        [] => Vec::new(),
        _ => apt.download(packages)?,
    };
    for archive in archives {
        let file_name = archive.file_name().unwrap_or_default().to_string_lossy();
        let name = file_name.split('_').next().unwrap_or_default();
        all.push(file(&format!("{name}.deb"), files::read(&archive)?));
        let mut list = Command::new("sh");
        let script = r#"dpkg-deb --fsys-tarfile "$0" | tar --list | cut -c2-"#;
        list.args(["-c", script]).arg(&archive);
        files::write(
            &lists.join(format!("{name}.list")),
            stage.capture(&mut list)?,
        )?;
    }
    files::write(&stage.output().join(ARCHIVE), run_disk(&all)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_package_needs_beforehand_is_configured_before_it_is_unpacked() {
        let plan = "Reading package lists...\nInst a (1 Debian [amd64])\nConf a (1 Debian [amd64])\n\
                    Inst b [1] (2 Debian [all])\nInst c (1 Debian [all])\nConf b (2)\nConf c (1)\n";
        assert_eq!(Vec::from_iter(planned("Inst", plan)), ["a", "b", "c"]);
        assert_eq!(
            dpkg_calls(plan),
            "--unpack a.deb\n--configure a\n--unpack b.deb c.deb\n--configure b c\n"
        );
    }
}
