//! Times CPU-bound guest work: with the secret at rest, near the work's data, and mixed into it.

use std::time::Duration;

use linger_build_cache::Cache;
use linger_emulator::{Job, Tracking};
use linger_pipeline::Settings;
use linger_scenario_format::script::Step;
use linger_support::bench::race::race;
use linger_support::bench::ratios::{self, Rounds};
use linger_support::bench::{self, Result};

use crate::{ROUNDS, bochs, unpatched};

/// The size of `/run/tainted`.
const TAINTED_BYTES: u64 = 16 << 20;
const MODES: [(&str, Tracking); 3] = [
    ("off", Tracking::Off),
    ("elastic", Tracking::Elastic),
    ("always", Tracking::Always),
];

/// The arguments of `work.sh`, for a step that is timed.
fn title(step: &Step) -> Option<&str> {
    let title = step.label.split_once("work.sh ")?.1.trim_end_matches('"');
    (!title.starts_with("prepare")).then_some(title)
}

fn titles(job: &Job) -> Vec<&str> {
    job.script.steps.iter().filter_map(title).collect()
}

fn seconds(job: &Job, times: &[Duration]) -> Vec<f64> {
    let steps = job.script.steps.iter().zip(times);
    (steps.filter_map(|(step, time)| title(step).map(|_| time.as_secs_f64()))).collect()
}

fn job() -> Result<Job> {
    bench::job("benches/tracking/work.toml", &Settings::default())
}

fn in_linger(job: &Job, cache: &Cache) -> Result<Vec<f64>> {
    let played = bench::play(job, cache)?;
    let tainted: u64 = played.snapshots[0].rows.iter().map(|row| row.length).sum();
    if job.tracking != Tracking::Off && tainted < TAINTED_BYTES {
        return Err(format!("only {tainted} bytes were tainted").into());
    }
    Ok(seconds(job, &played.steps))
}

pub fn against_qemu(cache: &Cache) -> Result<()> {
    let (mut job, qemu) = (job()?, linger_qemu::baseline(cache)?);
    // The modes take turns, so that a change in the host's load affects them equally.
    let (mut baseline, mut times) = (Rounds::new(), <[Rounds; 3]>::default());
    for round in 1..=ROUNDS {
        eprintln!("Round {round} of {ROUNDS}...");
        baseline.push(seconds(&job, &unpatched::play(&qemu, &job)?.steps));
        for ((_, tracking), times) in MODES.into_iter().zip(&mut times) {
            job.tracking = tracking;
            times.push(in_linger(&job, cache)?);
        }
    }
    let mut columns = vec![("unpatched QEMU", &baseline)];
    columns.extend(MODES.map(|(title, _)| title).into_iter().zip(&times));
    // The second table shows the cost of tracking alone, without the gain from our other patches.
    for columns in [&columns[..], &columns[1..]] {
        println!("{}\n", ratios::table(&titles(&job), " s", columns));
    }
    Ok(())
}

/// The modes differ by a few percent, so each pair of plays runs at once on one CPU.
pub fn between_modes(cache: &Cache) -> Result<()> {
    let is_calm = |title: &str| !title.starts_with("tainted") && title != "in-and-out";
    against_elastic(cache, MODES[0], is_calm)?;
    against_elastic(cache, MODES[2], |title| title == "in-and-out")
}

fn against_elastic(
    cache: &Cache,
    (name, tracking): (&str, Tracking),
    is_wanted: impl Fn(&str) -> bool,
) -> Result<()> {
    let mut job = job()?;
    let is_kept = |step: &Step| title(step).is_none_or(&is_wanted);
    job.script.steps.retain(is_kept);
    let jobs = [tracking, Tracking::Elastic].map(|tracking| Job {
        tracking,
        ..job.clone()
    });
    print_race([name, "elastic"], &jobs, cache)
}

/// The work is kept on one CPU, so the others are idle.
pub fn on_one_cpu_of_four(cache: &Cache) -> Result<()> {
    let mut jobs = [job()?, job()?];
    jobs[1].hardware.machine.cpus = 4;
    for job in &mut jobs {
        (job.script.steps).retain(|step| !title(step).is_some_and(|it| it.starts_with("near")));
    }
    print_race(["1 CPU", "4 CPUs"], &jobs, cache)
}

fn print_race(names: [&str; 2], jobs: &[Job; 2], cache: &Cache) -> Result<()> {
    let mut rounds = <[Rounds; 2]>::default();
    for _ in 0..ROUNDS {
        for (rounds, times) in rounds.iter_mut().zip(race(jobs, cache)?) {
            rounds.push(seconds(&jobs[0], &times));
        }
    }
    let columns = Vec::from_iter(names.into_iter().zip(&rounds));
    println!("{}\n", ratios::table(&titles(&jobs[0]), " s", &columns));
    Ok(())
}

/// Runs one round only, because Bochs takes several minutes.
pub fn against_bochs(cache: &Cache) -> Result<()> {
    let mut job = job()?;
    let is_left_out = |title: &str| title.starts_with("near") || title == "in-and-out";
    (job.script.steps).retain(|step| !title(step).is_some_and(is_left_out));
    let (linger, bochs) = (in_linger(&job, cache)?, seconds(&job, &bochs::play(&job)?));
    let columns = [("elastic", &vec![linger]), ("Bochs", &vec![bochs])];
    println!("{}", ratios::table(&titles(&job), " s", &columns));
    Ok(())
}
