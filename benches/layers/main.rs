//! Measures the figures in docs/layers.md and docs/lifetimes.md. `-- NAME` runs one section.

mod experiments;
mod native;
mod periodic;
mod programs;
mod zeroing;

use linger_support::bench::{self, Section};

const SECTIONS: [(&str, Section); 6] = [
    ("zeroing", zeroing::measure),
    ("heap", native::heap),
    ("stack", native::stack),
    ("periodic", periodic::measure),
    ("residue", experiments::residue),
    ("lifetimes", experiments::lifetimes),
];

fn main() -> bench::Result<()> {
    bench::run_sections(&SECTIONS)
}
