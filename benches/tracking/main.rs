//! What tracking costs. With no argument it runs every section; `-- NAME` runs one.

mod bochs;
mod foreign;
mod scaling;
mod scenarios;
#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;
mod unpatched;
mod work;

use support::{Result, Section};

const ROUNDS: usize = 3;

const SECTIONS: [(&str, Section); 5] = [
    ("work", work::against_qemu),
    ("modes", work::between_modes),
    ("scenarios", scenarios::against_qemu),
    ("scaling", scaling::times_ten),
    ("bochs", work::against_bochs),
];

fn main() -> Result<()> {
    support::run_sections(&SECTIONS)
}
