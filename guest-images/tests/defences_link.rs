//! Released instructions name the defences by paths under `guest-images/defences`.

use std::fs;
use std::path::Path;
use std::process::Command;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_link_is_relative_so_that_it_works_in_any_checkout() {
    let target = fs::read_link(Path::new(CRATE).join("defences")).unwrap();
    assert_eq!(target, Path::new("../defences"));
}

#[test]
fn make_finds_each_defence_through_the_link() {
    for (folder, product) in [
        ("shreds", "shreds.so"),
        ("zero-heap", "libzero-heap.so"),
        ("zero-jvm", "libzero-jvm.so"),
        ("zero-stack", "zero_stack.so"),
    ] {
        let mut make = Command::new("make");
        make.args(["--dry-run", "--always-make", "-C"]);
        let output = make
            .arg(format!("{CRATE}/defences/{folder}"))
            .output()
            .unwrap();
        let commands = String::from_utf8_lossy(&output.stdout);
        assert!(commands.contains(&format!("-o {product}")), "{output:?}");
    }
}
