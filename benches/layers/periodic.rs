//! What the kernel's wiping of user stacks costs. That can be measured only in a guest.

use linger_build_cache::Cache;
use linger_emulator::Tracking;
use linger_guest_images::{GuestSpec, KernelSource, KernelSpec};
use linger_support::bench::ratios::{self, Rounds};
use linger_support::bench::{self, Result};

const WORK: [&str; 3] = [
    "A compile job",
    "Perl, busy throughout",
    "50 threads that each use 64 KiB, 10 times a second",
];

pub fn measure(cache: &Cache) -> Result<()> {
    let scenario = bench::scenario("benches/layers/periodic.toml")?;
    let instructions = |arguments: &str| -> Result<Rounds> {
        let kernel = KernelSpec {
            source: KernelSource::Secure,
            ..KernelSpec::default()
        };
        let spec = GuestSpec {
            kernel,
            ..GuestSpec::default()
        };
        let mut job = bench::job(cache, &scenario, spec, Tracking::Off)?;
        job.hardware.kernel_args += arguments;
        Ok(bench::play(&job, cache)?.instructions(1e9))
    };
    let (without, with) = (
        instructions(" secure_dealloc.user_stacks=0")?,
        instructions("")?,
    );
    println!(
        "{}\n",
        ratios::table(&WORK, "e9", &[("Without", &without), ("With", &with)])
    );
    Ok(())
}
