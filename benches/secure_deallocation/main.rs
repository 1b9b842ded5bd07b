//! Measures what secure deallocation costs, compared with `stock` and `init_on_free=1`.

use linger_scenario_format::Kernel;
use linger_support::bench;
use linger_support::bench::ratios::{self, Rounds};

const ROUNDS: usize = 3;
const WORK: [&str; 3] = ["compile job", "fork storm", "TCP ping-pong"];
/// Each piece of work has three steps: itself, a sleep in which the daemons catch up, and a snapshot.
const STEPS_EACH: usize = 3;
const KERNELS: [(&str, Kernel, &[&str]); 3] = [
    ("stock", Kernel::Stock, &[]),
    ("init_on_free=1", Kernel::Stock, &["init_on_free=1"]),
    ("secure", Kernel::Secure, &[]),
];

fn main() -> bench::Result<()> {
    let cache = bench::open_cache()?;
    let mut jobs = Vec::new();
    for (_, kernel, arguments) in KERNELS {
        let settings = bench::untracked(kernel, arguments);
        jobs.push(bench::job(
            "benches/secure_deallocation/work.toml",
            &settings,
        )?);
    }

    // The kernels take turns, so that a change in the host's load affects them equally.
    let (mut instructions, mut seconds) = <([Rounds; 3], [Rounds; 3])>::default();
    for round in 1..=ROUNDS {
        eprintln!("Round {round} of {ROUNDS}...");
        for (kernel, job) in jobs.iter().enumerate() {
            let played = bench::play(job, cache)?;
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
