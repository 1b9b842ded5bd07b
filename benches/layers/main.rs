//! The figures of docs/layers.md and docs/lifetimes.md. `-- NAME` runs one section.

mod experiments;
mod native;
mod periodic;
mod programs;
#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;
mod zeroing;

use support::Section;

const SECTIONS: [(&str, Section); 6] = [
    ("zeroing", zeroing::measure),
    ("heap", native::heap),
    ("stack", native::stack),
    ("periodic", periodic::measure),
    ("residue", experiments::residue),
    ("lifetimes", experiments::lifetimes),
];

fn main() -> support::Result<()> {
    support::run_sections(&SECTIONS)
}
