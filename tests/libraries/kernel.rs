//! Prepares Debian's kernel for the driver of its crypto API.

use std::fs::File;
use std::process::Command;

use linger_support::{Answer, Site, cache};

/// A guest has only the modules that it boots with. These follow the ones that they depend on.
const MODULES: [(&str, &str); 16] = [
    ("", "lib/crypto/gf128mul"),
    ("", "crypto/cryptd"),
    ("", "crypto/crypto_simd"),
    ("", "arch/x86/crypto/aesni-intel"),
    ("", "crypto/af_alg"),
    ("", "crypto/crypto_null"),
    ("", "crypto/algif_hash"),
    ("hmac", "arch/x86/crypto/sha256-ssse3"),
    ("aes-gcm", "crypto/algif_aead"),
    ("chacha20-poly1305", "crypto/algif_aead"),
    ("chacha20-poly1305", "lib/crypto/libchacha"),
    ("chacha20-poly1305", "arch/x86/crypto/chacha-x86_64"),
    ("chacha20-poly1305", "arch/x86/crypto/poly1305-x86_64"),
    ("chacha20-poly1305", "crypto/chacha20poly1305"),
    ("rsa", "crypto/asymmetric_keys/pkcs8_key_parser"),
    ("fscrypt", "arch/x86/crypto/sha512-ssse3"),
];

fn file_name(module: &str) -> String {
    format!("{}.ko", module.rsplit('/').next().unwrap())
}

/// Puts the modules, and an empty volume for fscrypt, in the site's folder `files`.
pub fn add_guest_files(site: &Site) {
    let cache = cache(&["xz-utils"]);
    let guest = linger_guest_images::build(&cache, &Default::default()).unwrap();
    let folder = guest.kernel.with_file_name("modules/kernel");
    for (_, module) in MODULES {
        let unpacked = format!("files/root/{}", file_name(module));
        site.write(&unpacked, "");
        let mut xz = Command::new("xz");
        xz.arg("-dc").arg(folder.join(format!("{module}.ko.xz")));
        Answer::of(xz.stdout(File::create(site.path(unpacked)).unwrap())).expect(0);
    }
    let mut mke2fs = Command::new("/sbin/mke2fs");
    mke2fs.args(["-t", "ext4", "-b", "4096", "-O", "encrypt,^has_journal"]);
    Answer::of(mke2fs.arg(site.path("files/root/volume")).arg("1M")).expect(0);
}

/// The guest's command that loads the modules for an operation, and mounts the volume.
pub fn set_up(operation: &str) -> String {
    let wanted = MODULES.iter().filter(|it| ["", operation].contains(&it.0));
    let loads = wanted.map(|(_, module)| format!("insmod /root/{} && ", file_name(module)));
    String::from_iter(loads)
        + "cat /root/volume >/dev/linger-scratch && mount -t ext4 /dev/linger-scratch /mnt"
}
