//! Cargo cannot tell by itself that a file was added to a folder that the crate embeds.

fn main() {
    println!("cargo::rerun-if-changed=../defences");
    println!("cargo::rerun-if-changed=for-images");
    println!("cargo::rerun-if-changed=for-systemd");
    println!("cargo::rerun-if-changed=programs");
    println!("cargo::rerun-if-changed=rootfs");
}
