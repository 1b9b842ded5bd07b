//! Measures what it costs to guard ext4, compared with the same kernel with nothing guarded.

use linger_scenario_format::Kernel;
use linger_scenario_format::script::Action;
use linger_support::bench;
use linger_support::bench::race::race;
use linger_support::bench::ratios::{self, Rounds};

const ROUNDS: usize = 5;
const WORK: [&str; 2] = ["Compile job", "Small files"];
/// The snapshots before and after each piece of work.
const BETWEEN: [[&str; 2]; 2] = [["idle", "compiled"], ["rested", "filed"]];
const FIGURES: [(&str, &str); 3] = [
    ("Guest instructions", "e9"),
    ("Host time", " s"),
    ("The kernel's memory", " MiB"),
];

fn main() -> bench::Result<()> {
    let cache = bench::open_cache()?;
    let job = |patches: &[&str]| {
        let mut settings = bench::untracked(Kernel::Secure, &[]);
        settings.patches = patches.iter().map(Into::into).collect();
        bench::job("benches/kefence/work.toml", &settings)
    };
    let jobs = [job(&[])?, job(&["benches/kefence/guard-ext4.patch"])?];
    let step_after = |snapshot: &str| {
        let mut steps = jobs[0].script.steps.iter();
        let found = steps
            .position(|it| matches!(&it.action, Action::Snapshot { name, .. } if name == snapshot));
        found.expect("the scenario takes it") + 1
    };

    let [mut billions, mut seconds, mut mib] = <[[Rounds; 2]; 3]>::default();
    // These figures are exact, so one round gives them.
    for (side, job) in jobs.iter().enumerate() {
        let played = bench::play(job, cache)?;
        let at = |name| {
            let found = played.snapshots.iter().find(|it| it.name == name);
            found.expect("it was taken")
        };
        let counts = BETWEEN.map(|[from, to]| at(to).instructions - at(from).instructions);
        billions[side].push(counts.map(|it| it as f64 / 1e9).into());
        let sizes = played.output.lines().map(str::parse);
        mib[side].push(sizes.collect::<Result<_, _>>()?);
        let guarded =
            BETWEEN.map(|[from, to]| at(to).guarded_allocations - at(from).guarded_allocations);
        eprintln!("Guarded allocations: {guarded:?}");
    }
    for round in 1..=ROUNDS {
        eprintln!("Round {round} of {ROUNDS}...");
        for (rounds, times) in seconds.iter_mut().zip(race(&jobs, cache)?) {
            rounds.push(
                BETWEEN
                    .map(|[from, _]| times[step_after(from)].as_secs_f64())
                    .into(),
            );
        }
    }
    let figures = [billions, seconds, mib];
    for ((title, unit), [plain, guarded]) in FIGURES.into_iter().zip(&figures) {
        let columns = [("secure", plain), ("ext4 guarded", guarded)];
        println!("{title}\n{}\n", ratios::table(&WORK, unit, &columns));
    }
    Ok(())
}
