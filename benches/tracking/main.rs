//! Measures what tracking costs. With no argument it runs every section; `-- NAME` runs one.

mod bochs;
mod crypto;
mod fixed_costs;
mod foreign;
mod material;
mod scaling;
mod scenarios;
mod unpatched;
mod work;

use linger_support::bench::{self, Result, Section};

const ROUNDS: usize = 3;

const SECTIONS: [(&str, Section); 9] = [
    ("work", work::against_qemu),
    ("modes", work::between_modes),
    ("cpus", work::on_one_cpu_of_four),
    ("crypto", crypto::against_off),
    ("fixed", fixed_costs::all),
    ("scenarios", scenarios::against_qemu),
    ("scaling", scaling::times_ten),
    ("material", material::against_none),
    ("bochs", work::against_bochs),
];

fn main() -> Result<()> {
    bench::run_sections(&SECTIONS)
}
