//! Measures what the kernel's wiping of user stacks costs, which is possible only in a guest.

use linger_build_cache::Cache;
use linger_scenario_format::Kernel;
use linger_support::bench::ratios::{self, Rounds};
use linger_support::bench::{self, Result};

const WORK: [&str; 3] = [
    "A compile job",
    "Perl, busy throughout",
    "50 threads that each use 64 KiB, 10 times a second",
];

pub fn measure(cache: &Cache) -> Result<()> {
    let instructions = |arguments: &[&str]| -> Result<Rounds> {
        let settings = bench::untracked(Kernel::Secure, arguments);
        let job = bench::job("benches/layers/periodic.toml", &settings)?;
        Ok(bench::play(&job, cache)?.instructions(1e9))
    };
    let (without, with) = (
        instructions(&["secure_dealloc.user_stacks=0"])?,
        instructions(&[])?,
    );
    println!(
        "{}\n",
        ratios::table(&WORK, "e9", &[("Without", &without), ("With", &with)])
    );
    Ok(())
}
