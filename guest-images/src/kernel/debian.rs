//! Finds Debian's binary kernels in its archive.

use std::collections::BTreeSet;
use std::path::PathBuf;

use linger_build_cache::{Apt, Cache, Error, Input, Key, Result, Stage, Suite, newest_of};

use super::binary::{self, LAYOUT, release_of};

/// This package depends on the package of a suite's current kernel.
const METAPACKAGE: &str = "linux-image-amd64";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DebianKernel {
    /// Debian 13's own.
    Stable,
    /// The newest that is backported to Debian 13.
    Newest,
    /// The latest whose version starts with these numbers.
    Version(String),
}

pub fn fetch(cache: &Cache, which: &DebianKernel) -> Result<PathBuf> {
    let (name, suite, described) = match which {
        DebianKernel::Stable => ("debian".into(), Suite::Stable, "kernel".into()),
        DebianKernel::Newest => ("newest".into(), Suite::Backports, "newest kernel".into()),
        DebianKernel::Version(it) => (
            format!("debian-{it}"),
            Suite::Backports,
            format!("Linux {it}"),
        ),
    };
    let key = Key::new("kernel", name).inputs([suite.name(), METAPACKAGE, LAYOUT]);
    cache.artefact(&key, &format!("Fetching Debian's {described}"), |stage| {
        let (apt, package) = match which {
            DebianKernel::Version(version) => of_version(stage, version)?,
            _ => current(stage, suite)?,
        };
        // From Linux 6.19, the package is empty, and depends on those that hold the kernel's parts.
        let mut parts = apt.dependencies(&package)?;
        parts.retain(|part| release_of(part) == release_of(&package));
        let parts = Vec::from_iter(parts.iter().chain([&package]).map(String::as_str));
        let unpacked = stage.scratch().join("unpacked");
        apt.unpack(&parts, &unpacked)?;
        binary::from_packages(stage, &unpacked, &package, None)
    })
}

fn current<'a>(stage: &'a Stage, suite: Suite) -> Result<(Apt<'a>, String)> {
    let apt = Apt::of(stage, suite)?;
    // An old kernel stays in the archive, so only the metapackage shows that it was replaced.
    apt.record(METAPACKAGE)?;
    let package = (apt.dependencies(METAPACKAGE)?.into_iter())
        .find(|name| is_plain_kernel(name))
        .ok_or_else(|| stage.failure(format!("{METAPACKAGE} depends on no kernel")))?;
    Ok((apt, package))
}

fn of_version<'a>(stage: &'a Stage, wanted: &str) -> Result<(Apt<'a>, String)> {
    let mut served = BTreeSet::new();
    for suite in [Suite::Backports, Suite::Previous] {
        let apt = Apt::of(stage, suite)?;
        let all = apt.binary_packages()?;
        let mut kernels = Vec::from_iter(
            all.iter()
                .filter(|it| is_plain_kernel(&it.name) && is_whole(it, &all))
                .cloned(),
        );
        served.extend(kernels.iter().map(numbers));
        let wanted = Vec::from_iter(wanted.split('.').map(|it| it.parse().unwrap_or(u32::MAX)));
        kernels.retain(|it| numbers(it).starts_with(&wanted));
        if let Some(package) = newest_of(kernels)? {
            return Ok((apt, package.name));
        }
    }
    let dotted = |it: &Vec<u32>| Vec::from_iter(it.iter().map(u32::to_string)).join(".");
    let served = Vec::from_iter(served.iter().map(dotted)).join(", ");
    Err(Error::BadInput(format!(
        "Debian's archive has no Linux {wanted}, and drops old versions in time; it has {served}"
    )))
}

/// The archive drops the modules of a split kernel sooner than its other parts.
fn is_whole(kernel: &Input, all: &BTreeSet<Input>) -> bool {
    let has = |part| {
        let name = kernel.name.replace("linux-image-", part);
        all.iter().any(|it| it.name == name)
    };
    has("linux-modules-") || !has("linux-binary-")
}

/// The numbers of Linux's own version. They are not in the names of Debian 12's packages.
fn numbers(package: &Input) -> Vec<u32> {
    let upstream = package.version.split(['-', '~']).next().unwrap_or_default();
    upstream
        .split('.')
        .map_while(|it| it.parse().ok())
        .collect()
}

/// Whether this is the package of a kernel, and not of its flavour for clouds or real time.
fn is_plain_kernel(package: &str) -> bool {
    let is_flavour = package.contains("-cloud-") || package.contains("-rt-");
    let is_image = package.starts_with("linux-image-") && package.ends_with("-amd64");
    is_image && !is_flavour && release_of(package).is_some()
}

#[cfg(test)]
mod tests {
    use linger_build_cache::Origin;

    use super::*;

    #[test]
    fn a_split_kernel_without_its_modules_is_not_offered() {
        let package = |name: &str| Input::new(Origin::Host, &format!("linux-{name}-amd64"), "1");
        let all = BTreeSet::from(["binary-7.0", "binary-7.3", "modules-7.3"].map(package));
        let kernels = ["image-6.18", "image-7.0", "image-7.3"].map(package);
        assert_eq!(kernels.map(|it| is_whole(&it, &all)), [true, false, true]);
    }
}
