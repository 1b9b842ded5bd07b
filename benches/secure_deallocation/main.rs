//! Measures what secure deallocation costs, compared with `stock` and `init_on_free=1`.

use linger_scenario_format::Kernel;
use linger_support::bench;
use linger_support::bench::race::race;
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

    // These counts are exact, so one round gives them.
    let mut instructions = <[Rounds; 3]>::default();
    for (rounds, job) in instructions.iter_mut().zip(&jobs) {
        rounds.extend(bench::play(job, cache)?.instructions(1e9));
    }
    let names = KERNELS.map(|(name, ..)| name);
    let columns = Vec::from_iter(names.into_iter().zip(&instructions));
    let table = ratios::table(&WORK, "e9", &columns);
    println!("Guest instructions\n{table}\n");

    // The kernels differ by less than the host's noise, so each runs at once with `stock` on one CPU.
    let first_timed = jobs[0].script.steps.len() - STEPS_EACH * WORK.len();
    for rival in 1..KERNELS.len() {
        let (pair, mut seconds) = (
            [0, rival].map(|it| jobs[it].clone()),
            <[Rounds; 2]>::default(),
        );
        for round in 1..=ROUNDS {
            eprintln!("{}: round {round} of {ROUNDS}...", names[rival]);
            for (rounds, times) in seconds.iter_mut().zip(race(&pair, cache)?) {
                let timed = times[first_timed..].chunks(STEPS_EACH);
                rounds.push(timed.map(|it| (it[0] + it[1]).as_secs_f64()).collect());
            }
        }
        let columns = [(names[0], &seconds[0]), (names[rival], &seconds[1])];
        println!("Host time\n{}\n", ratios::table(&WORK, " s", &columns));
    }
    Ok(())
}
