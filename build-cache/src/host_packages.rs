//! Installs the packages that builds need on the host. This is the only step that needs root.
//!
//! Each builder names its own packages. The caller joins those lists, so that the user is asked once.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};

use crate::supervisor::SYSTEM_PATH;
use crate::{Error, IoContext, Result};

/// linger locks this folder while it installs packages. The folder suits that purpose because
/// it is the same for every user and cache, and because apt itself does not lock it.
const DPKG_FOLDER: &str = "/var/lib/dpkg";

/// Installs those of `wanted` that are missing. Threads and processes take turns.
///
/// As root, it installs them without asking. Any other user needs `sudo`, which is run only if
/// `$LINGER_INSTALL_PACKAGES` is 1, or if there is a terminal and `ask` approves the command line.
pub fn ensure(wanted: &[&str], ask: impl FnOnce(&str) -> bool) -> Result<()> {
    if missing(wanted)?.is_empty() {
        return Ok(());
    }
    let turn = File::open(DPKG_FOLDER).cannot("open", DPKG_FOLDER)?;
    turn.lock().cannot("lock", DPKG_FOLDER)?;
    match missing(wanted)?.as_slice() {
        [] => Ok(()),
        missing => install(missing, ask),
    }
}

/// Those of `wanted` that are not installed, sorted and without repeats.
pub fn missing<'a>(wanted: &[&'a str]) -> Result<Vec<&'a str>> {
    let unfit = |cause: String| {
        Error::UnfitHost(format!(
            "linger needs an x86-64 Debian or Ubuntu host to build on, but {cause}; \
             run linger in a Debian container"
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

/// Unlike a build's commands, this one is not killed when linger exits, because interrupting dpkg
/// would damage the host.
fn apt_get(is_root: bool) -> Command {
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command
        .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-q"])
        .env("PATH", SYSTEM_PATH)
        .stdin(Stdio::null());
    command
}

/// Each line of `listing` holds a package's status, its name, and the names that it provides.
fn missing_from<'a>(listing: &str, wanted: &[&'a str]) -> Vec<&'a str> {
    let present: Vec<&str> = listing
        .lines()
        .filter_map(|line| line.strip_prefix("installed,"))
        .flat_map(|names| names.split(','))
        .filter_map(|name| name.split_whitespace().next())
        .collect();
    let wanted = BTreeSet::from_iter(wanted.iter().copied()).into_iter();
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
            &["rsync", "gcc", "make", "pkg-config", "make"],
        );
        assert_eq!(missing, ["make", "rsync"]);
    }
}
