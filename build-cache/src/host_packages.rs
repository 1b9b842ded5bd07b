//! The packages that builds need on the host. Installing them is all that takes root.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};

use crate::supervisor::SYSTEM_PATH;
use crate::{Error, IoContext, Result};

/// Locked while we install. It is the same for every user and cache, and apt does not lock it.
const DPKG_FOLDER: &str = "/var/lib/dpkg";

const REQUIRED: [&str; 20] = [
    "bzip2",
    "e2fsprogs",
    "gcc",
    "libc6-dev",
    "libglib2.0-dev",
    "lz4",
    "make",
    "mmdebstrap",
    "ninja-build",
    "patch",
    "pkg-config",
    "python3",
    "python3-setuptools",
    "python3-tomli",
    "python3-venv",
    "rsync",
    "util-linux",
    "xz-utils",
    "zlib1g-dev",
    "zstd",
];

/// Of linger's usual ones and `extra`.
pub fn missing_host_packages<'a>(extra: &[&'a str]) -> Result<Vec<&'a str>> {
    missing_among(&[&REQUIRED, extra].concat())
}

/// Installs what is missing: at once as root, and otherwise through `sudo`, if there is a terminal
/// and `ask` agrees to the command line that it is given, or if `$LINGER_INSTALL_PACKAGES` is 1.
pub fn ensure_host_packages(ask: impl FnOnce(&str) -> bool) -> Result<()> {
    ensure_host_packages_and(&[], ask)
}

/// Like [`ensure_host_packages`], with `extra` ones. Threads and processes take turns.
pub fn ensure_host_packages_and(extra: &[&str], ask: impl FnOnce(&str) -> bool) -> Result<()> {
    let wanted = [&REQUIRED, extra].concat();
    if missing_among(&wanted)?.is_empty() {
        return Ok(());
    }
    let turn = File::open(DPKG_FOLDER).cannot("open", DPKG_FOLDER)?;
    turn.lock().cannot("lock", DPKG_FOLDER)?;
    match missing_among(&wanted)?.as_slice() {
        [] => Ok(()),
        missing => install(missing, ask),
    }
}

fn missing_among<'a>(wanted: &[&'a str]) -> Result<Vec<&'a str>> {
    let unfit = |cause: String| {
        Error::UnfitHost(format!(
            "linger builds its emulator and guests on x86-64 Debian or Ubuntu, but {cause}; \
             run it in a Debian container"
        ))
    };
    if !cfg!(target_arch = "x86_64") {
        return Err(unfit(format!("this host is {}", std::env::consts::ARCH)));
    }
    let format = "--showformat=${db:Status-Status},${Package},${Provides}\n";
    let listing = Command::new("dpkg-query")
        .args(["--show", format])
        .output()
        .map_err(|error| unfit(format!("`dpkg-query` does not run here ({error})")))?;
    let listing = String::from_utf8_lossy(&listing.stdout);
    Ok(missing_from(&listing, wanted))
}

fn install(missing: &[&str], ask: impl FnOnce(&str) -> bool) -> Result<()> {
    let is_root = rustix::process::geteuid().is_root();
    let sudo = if is_root { "" } else { "sudo " };
    let command = format!(
        "{sudo}apt-get update && {sudo}apt-get install -y --no-install-recommends {}",
        missing.join(" ")
    );
    let has_terminal = io::stdin().is_terminal() && io::stderr().is_terminal();
    let has_agreed = std::env::var_os("LINGER_INSTALL_PACKAGES").is_some_and(|it| it == "1");
    if !(is_root || has_agreed || has_terminal && ask(&command)) {
        return Err(Error::MissingHostPackages { command });
    }

    // One broken third-party source fails the update, and need not stop the installation.
    let _ = apt_get(is_root).arg("update").output();
    let installation = apt_get(is_root)
        .args(["install", "-y", "--no-install-recommends"])
        .args(["-o", "DPkg::Lock::Timeout=600"])
        .args(missing)
        .output();
    let cause = match installation {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Error::UnfitHost(format!(
        "cannot install the host's packages: {cause}\nInstall them with:\n  {command}"
    )))
}

/// Not supervised, unlike a build: a dpkg that is killed halfway would damage the host.
fn apt_get(is_root: bool) -> Command {
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command
        .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-q"])
        .env("PATH", SYSTEM_PATH)
        .stdin(Stdio::null());
    command
}

/// Each line of `listing` is a status, then a package's name and those that it provides.
fn missing_from<'a>(listing: &str, wanted: &[&'a str]) -> Vec<&'a str> {
    let present: Vec<&str> = listing
        .lines()
        .filter_map(|line| line.strip_prefix("installed,"))
        .flat_map(|names| names.split(','))
        .filter_map(|name| name.split_whitespace().next())
        .collect();
    let wanted = wanted.iter().copied();
    wanted.filter(|name| !present.contains(name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_counts_and_a_removed_package_does_not() {
        let missing = missing_from(
            "installed,gcc,c-compiler\ninstalled,pkgconf,other, pkg-config (= 1.8)\n\
             config-files,rsync,\n",
            &REQUIRED,
        );
        assert!(!missing.contains(&"gcc") && !missing.contains(&"pkg-config"));
        assert!(missing.contains(&"rsync") && missing.contains(&"make"));
    }
}
