//! What it costs to guard ext4, beside the same kernel with nothing guarded.

#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;

use linger_emulator::Tracking;
use linger_guest_images::{GuestSpec, KernelSource, KernelSpec};
use linger_scenario_format::script::Action;
use support::ratios::{self, Rounds};

const ROUNDS: usize = 5;
const WORK: [&str; 2] = ["Compile job", "Small files"];
/// The snapshots on either side of each.
const BETWEEN: [[&str; 2]; 2] = [["idle", "compiled"], ["rested", "filed"]];
const FIGURES: [(&str, &str); 3] = [
    ("Guest instructions", "e9"),
    ("Host time", " s"),
    ("The kernel's memory", " MiB"),
];

fn main() -> support::Result<()> {
    let cache = support::open_cache()?;
    let scenario = support::scenario("benches/kefence/work.toml")?;
    let job = |patches: &[&str]| {
        let kernel = KernelSpec {
            source: KernelSource::Secure,
            patches: patches.iter().map(Into::into).collect(),
            ..KernelSpec::default()
        };
        let spec = GuestSpec {
            kernel,
            ..GuestSpec::default()
        };
        support::job(&cache, &scenario, spec, Tracking::Off)
    };
    let jobs = [job(&[])?, job(&["benches/kefence/guard-ext4.patch"])?];
    let step_after = |snapshot: &str| {
        let mut steps = scenario.script.steps.iter();
        let found = steps
            .position(|it| matches!(&it.action, Action::Snapshot { name, .. } if name == snapshot));
        found.expect("the scenario takes it") + 1
    };

    let mut figures = <[[Rounds; 2]; 3]>::default();
    for round in 1..=ROUNDS {
        eprintln!("Round {round} of {ROUNDS}...");
        for (side, job) in jobs.iter().enumerate() {
            let played = support::play(job, &cache)?;
            let at = |name| {
                played
                    .snapshots
                    .iter()
                    .find(|it| it.name == name)
                    .expect("it was taken")
            };
            let billions = BETWEEN
                .map(|[from, to]| (at(to).instructions - at(from).instructions) as f64 / 1e9);
            let seconds = BETWEEN.map(|[from, _]| played.steps[step_after(from)].as_secs_f64());
            let mib = played
                .output
                .lines()
                .map(str::parse)
                .collect::<Result<_, _>>()?;
            for (figure, values) in figures
                .iter_mut()
                .zip([billions.into(), seconds.into(), mib])
            {
                figure[side].push(values);
            }
            let guarded =
                BETWEEN.map(|[from, to]| at(to).guarded_allocations - at(from).guarded_allocations);
            eprintln!("  guarded allocations: {guarded:?}");
        }
    }
    for ((title, unit), [plain, guarded]) in FIGURES.into_iter().zip(&figures) {
        let columns = [("secure", plain), ("ext4 guarded", guarded)];
        println!("{title}\n{}\n", ratios::table(&WORK, unit, &columns));
    }
    Ok(())
}
