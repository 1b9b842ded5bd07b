//! What secure deallocation costs, beside `stock` and `init_on_free=1`.

use linger_emulator::Tracking;
use linger_guest_images::{GuestSpec, KernelSource, KernelSpec};
use linger_support::bench;
use linger_support::bench::ratios::{self, Rounds};

const ROUNDS: usize = 3;
const WORK: [&str; 3] = ["compile job", "fork storm", "TCP ping-pong"];
/// The work, a sleep in which the daemons catch up, and a snapshot to count instructions at.
const STEPS_EACH: usize = 3;
const KERNELS: [(&str, KernelSource, &str); 3] = [
    ("stock", KernelSource::Stock, ""),
    ("init_on_free=1", KernelSource::Stock, " init_on_free=1"),
    ("secure", KernelSource::Secure, ""),
];

fn main() -> bench::Result<()> {
    let cache = bench::open_cache()?;
    let scenario = bench::scenario("benches/secure_deallocation/work.toml")?;
    let mut jobs = Vec::new();
    for (_, source, arguments) in KERNELS {
        let kernel = KernelSpec {
            source,
            ..KernelSpec::default()
        };
        let spec = GuestSpec {
            kernel,
            ..GuestSpec::default()
        };
        let mut job = bench::job(&cache, &scenario, spec, Tracking::Off)?;
        job.hardware.kernel_args += arguments;
        jobs.push(job);
    }

    // Interleaved, so that a change in the host's load hits all alike.
    let (mut instructions, mut seconds) = <([Rounds; 3], [Rounds; 3])>::default();
    for round in 1..=ROUNDS {
        eprintln!("Round {round} of {ROUNDS}...");
        for (kernel, job) in jobs.iter().enumerate() {
            let played = bench::play(job, &cache)?;
            instructions[kernel].extend(played.instructions(1e9));
            let timed =
                played.steps[played.steps.len() - STEPS_EACH * WORK.len()..].chunks(STEPS_EACH);
            seconds[kernel].push(
                timed
                    .map(|steps| (steps[0] + steps[1]).as_secs_f64())
                    .collect(),
            );
        }
    }
    for (title, unit, rounds) in [
        ("Guest instructions", "e9", instructions),
        ("Host time", " s", seconds),
    ] {
        let columns = Vec::from_iter(KERNELS.map(|(name, ..)| name).into_iter().zip(&rounds));
        println!("{title}\n{}\n", ratios::table(&WORK, unit, &columns));
    }
    Ok(())
}
