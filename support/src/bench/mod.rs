//! Code that the benchmarks share: building and timing jobs, and printing tables.

pub mod race;
pub mod ratios;

use std::error::Error;
use std::ops::Sub;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use linger_build_cache::{Cache, Progress};
use linger_emulator::{Event, Job, Tracking};
use linger_pipeline::{Plan, Settings};
use linger_records::Snapshot;
use linger_scenario_format::Kernel;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::ask;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Opens the cache, which then stays open, so that no other process prunes a job's files. A benchmark
/// calls this first, because the emulator's child process is the benchmark started again.
pub fn open_cache() -> Result<&'static Arc<Cache>> {
    static CACHE: OnceLock<Arc<Cache>> = OnceLock::new();
    if let Some(cache) = CACHE.get() {
        return Ok(cache);
    }
    linger_emulator::serve_if_child();
    linger_pipeline::ensure_host_packages(&[], &ask)?;
    let cache = Cache::open(Arc::new(|event| {
        if let Progress::Started { stage } = event {
            eprintln!("{stage}...");
        }
    }))?;
    Ok(CACHE.get_or_init(|| cache.into()))
}

pub type Section = fn(&Cache) -> Result<()>;

/// Runs the section that the command line names, or else every section.
pub fn run_sections(all: &[(&str, Section)]) -> Result<()> {
    let cache = open_cache()?;
    let wanted = std::env::args().skip(1).find(|it| !it.starts_with("--"));
    let is_wanted = |(name, _): &&(&str, Section)| wanted.as_ref().is_none_or(|it| it == name);
    if !all.iter().any(|it| is_wanted(&it)) {
        let names = Vec::from_iter(all.iter().map(|(name, _)| *name)).join(", ");
        return Err(format!("the sections are {names}").into());
    }
    all.iter().filter(is_wanted).try_for_each(|(name, run)| {
        println!("\n## {name}\n");
        run(cache)
    })
}

/// Adds one measurement of each side to every round. The side that goes first alternates.
pub fn in_turns(
    [baseline, other]: &mut [ratios::Rounds; 2],
    mut measure: impl FnMut(usize) -> Result<f64>,
) -> Result<()> {
    for (round, pair) in baseline.iter_mut().zip(other).enumerate() {
        let figures = <[_; 2]>::from(pair);
        for side in [round % 2, 1 - round % 2] {
            figures[side].push(measure(side)?);
        }
    }
    Ok(())
}

/// Runs a command, and returns its standard output. Any status but 0 is an error.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    let printed = String::from_utf8(output.stdout)?;
    match output.status.success() {
        true => Ok(printed),
        false => Err(format!(
            "{command:?}: {printed}{}",
            String::from_utf8_lossy(&output.stderr)
        )
        .into()),
    }
}

pub fn linger(folder: &Path, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(crate::linger_path());
    output_of(command.args(arguments).current_dir(folder))
}

/// Builds the emulator and the guest for a scenario, which is a built-in name or a path from the top
/// of the repository.
pub fn job(scenario: impl AsRef<Path>, settings: &Settings) -> Result<Job> {
    let plan = Plan::load(scenario.as_ref(), settings)?;
    Ok(plan.build(open_cache()?, &ask)?.job)
}

/// Settings for measuring the guest's own work, with tracking off.
pub fn untracked(kernel: Kernel, kernel_args: &[&str]) -> Settings {
    let mut settings = Settings {
        tracking: Tracking::Off,
        ..Settings::default()
    };
    settings.scenario.kernel = Some(kernel);
    settings.scenario.append = kernel_args.iter().map(|&it| it.to_owned()).collect();
    settings
}

pub struct Played {
    /// The wall-clock time of each step. The last includes the time to symbolise the call stacks.
    pub steps: Vec<Duration>,
    pub snapshots: Vec<Snapshot>,
    /// What the programs of `exec` steps printed.
    pub output: String,
    /// The peak resident memory of the emulator's process.
    pub peak_mib: f64,
}

impl Played {
    /// Counts the guest's instructions from each snapshot to the next, in multiples of `unit`.
    pub fn instructions(&self, unit: f64) -> ratios::Rounds {
        let pairs = self.snapshots.windows(2);
        let counts = pairs.map(|pair| (pair[1].instructions - pair[0].instructions) as f64 / unit);
        vec![counts.collect()]
    }
}

/// The time from each mark to the next.
pub fn gaps<T: Copy + Sub<Output = Duration>>(marks: &[T]) -> Vec<Duration> {
    marks.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

/// The peak resident memory of a running process.
pub fn peak_mib(pid: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}

/// Polls the main thread's child until `is_over` is set, and returns the last one's peak memory.
fn watch_child(is_over: &AtomicBool) -> f64 {
    let (children, mut peak) = (
        format!("/proc/self/task/{}/children", std::process::id()),
        0.0,
    );
    while !is_over.load(Ordering::Relaxed) {
        let child = std::fs::read_to_string(&children).ok();
        let child = child.and_then(|pid| pid.trim().parse().ok());
        peak = child.and_then(peak_mib).unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(10));
    }
    peak
}

pub fn play(job: &Job, cache: &Cache) -> Result<Played> {
    let (mut marks, mut output, is_over) = (Vec::new(), Vec::new(), AtomicBool::new(false));
    let (outcome, peak_mib) = std::thread::scope(|scope| {
        let watcher = scope.spawn(|| watch_child(&is_over));
        let outcome = linger_emulator::run(job, cache, &mut |event| match event {
            Event::StepStarted { .. } => marks.push(Instant::now()),
            Event::Written { bytes, .. } => output.extend(bytes),
            _ => {}
        });
        marks.push(Instant::now());
        is_over.store(true, Ordering::Relaxed);
        (outcome, watcher.join().expect("it does not panic"))
    });
    let outcome = outcome?;
    if let Some(failure) = outcome.failure {
        return Err(failure.message.into());
    }
    Ok(Played {
        steps: gaps(&marks),
        snapshots: outcome.findings.snapshots,
        output: String::from_utf8(output)?,
        peak_mib,
    })
}

/// The CPU time of all the processes that this one has waited for, and of those that they have.
pub fn cpu_seconds_of_children() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

/// Runs a job, and gives the CPU time of all its plays together.
pub fn cpu_seconds_of_plays(job: &Job, cache: &Cache) -> Result<f64> {
    let before = cpu_seconds_of_children()?;
    play(job, cache)?;
    Ok(cpu_seconds_of_children()? - before)
}
