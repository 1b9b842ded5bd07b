//! Cargo cannot tell by itself that a file was added to a folder that the crate embeds.

fn main() {
    println!("cargo::rerun-if-changed=patches");
    println!("cargo::rerun-if-changed=overlay");
}
