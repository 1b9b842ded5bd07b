//! Measures the figures in docs/jvm.md. `-- NAME` runs one section.

mod keys;
mod speed;
mod worker;

use linger_support::bench;

fn main() -> bench::Result<()> {
    bench::run_sections(&[("keys", keys::count), ("speed", speed::measure)])
}
