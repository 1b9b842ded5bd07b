//! The figures of docs/jvm.md. `-- NAME` runs one section.

#[path = "../../tests/jvm/jdk.rs"]
mod jdk;
mod keys;
mod speed;
#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;
mod worker;

fn main() -> support::Result<()> {
    support::run_sections(&[("keys", keys::count), ("speed", speed::measure)])
}
