//! Prepares Debian's kernel for the driver of its crypto API.

use std::process::Command;

use linger_support::{Answer, Site};

/// The modules for each operation that the kernel does not ask for by itself. Most are the drivers
/// for the CPU's instructions, which udev would load.
const MODULES: [(&str, &str); 5] = [
    ("", "aesni-intel algif_hash"),
    ("hmac", "sha256-ssse3"),
    ("chacha20-poly1305", "chacha-x86_64 poly1305-x86_64"),
    ("rsa", "pkcs8_key_parser"),
    ("fscrypt", "sha512-ssse3"),
];

/// Puts an empty volume for fscrypt in the site's folder `files`.
pub fn add_guest_files(site: &Site) {
    site.write("files/root/volume", "");
    let mut mke2fs = Command::new("/sbin/mke2fs");
    mke2fs.args(["-t", "ext4", "-b", "4096", "-O", "encrypt,^has_journal"]);
    Answer::of(mke2fs.arg(site.path("files/root/volume")).arg("1M")).expect(0);
}

/// The guest's command that loads the modules for an operation, and mounts the volume.
pub fn set_up(operation: &str) -> String {
    let wanted = MODULES.iter().filter(|it| ["", operation].contains(&it.0));
    let loads = wanted.map(|(_, module)| format!("modprobe --all {module} && "));
    String::from_iter(loads)
        + "cat /root/volume >/dev/linger-scratch && mount -t ext4 /dev/linger-scratch /mnt"
}
