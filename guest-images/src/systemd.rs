//! What changes in a root disk whose init is systemd.

use std::os::unix::fs::symlink;
use std::path::Path;

use include_dir::{Dir, include_dir};
use linger_build_cache::{IoContext, Key, Result, files};

use crate::embedded;

static FOR_SYSTEMD: Dir = include_dir!("$CARGO_MANIFEST_DIR/for-systemd");

/// Without D-Bus, commands such as `systemd-run --wait` fail. libkmod loads a unit's modules.
pub const PACKAGES: [&str; 3] = ["systemd", "dbus", "libkmod2"];
pub const KERNEL_CONFIG: &str = include_str!("../systemd.config");

/// Each link in `/etc/systemd/system`, and its target.
const LINKS: [(&str, &str); 3] = [
    (
        "multi-user.target.wants/linger-agent.service",
        "../linger-agent.service",
    ),
    // The guest has one virtual console with a prompt, as under busybox's init.
    ("getty-static.service", "/dev/null"),
    // The guest has no time server.
    ("systemd-timesyncd.service", "/dev/null"),
];

pub fn add_to_key(key: Key) -> Key {
    embedded::add_to_key(key.inputs(LINKS.map(|it| it.0)), &FOR_SYSTEMD)
}

/// `root` holds the files that every guest gets.
pub fn add_files(root: &Path) -> Result<()> {
    files::rename(
        &root.join("usr/sbin/linger-setup"),
        &root.join("usr/lib/linger/setup"),
    )?;
    embedded::extract(&FOR_SYSTEMD, root)?;
    for (name, target) in LINKS {
        let link = root.join("etc/systemd/system").join(name);
        files::create_folder(link.parent().unwrap_or(root))?;
        symlink(target, &link).cannot("create", &link)?;
    }
    Ok(())
}
