//! Installs the Debian packages that builds need on the host.

use linger_build_cache::host_packages;

use crate::Result;

/// How the caller talks to the user when host packages are missing. A function from the install
/// command to the user's answer will do.
pub trait InstallPrompt {
    /// Reports which packages are missing, before any attempt to install them.
    fn announce(&self, _missing: &[&str]) {}

    /// Asks whether linger may run `command`, which uses `sudo`. This is called only on a terminal,
    /// and not if linger runs as root or `$LINGER_INSTALL_PACKAGES` is 1.
    fn confirm(&self, command: &str) -> bool;
}

impl<F: Fn(&str) -> bool> InstallPrompt for F {
    fn confirm(&self, command: &str) -> bool {
        self(command)
    }
}

/// Makes sure that the host has the packages that every build needs, and also those in `extra`.
pub fn ensure_host_packages(extra: &[&str], prompt: &dyn InstallPrompt) -> Result<()> {
    let wanted = [
        &linger_qemu::HOST_PACKAGES[..],
        &linger_guest_images::HOST_PACKAGES,
        extra,
    ]
    .concat();
    let missing = host_packages::missing(&wanted)?;
    if !missing.is_empty() {
        prompt.announce(&missing);
        host_packages::ensure(&wanted, |command| prompt.confirm(command))?;
    }
    Ok(())
}
