//! What the benchmarks share.

pub mod race;
pub mod ratios;

use std::error::Error;
use std::ops::Sub;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use linger_build_cache::{Cache, Progress};
use linger_emulator::{Event, Hardware, Job, Tracking};
use linger_guest_images::{GuestSpec, KERNEL_HOST_PACKAGES};
use linger_records::Snapshot;
use linger_scenario_format::{Options, Scenario};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub fn open_cache() -> Result<Cache> {
    linger_emulator::serve_if_child();
    linger_build_cache::ensure_host_packages_and(&KERNEL_HOST_PACKAGES, |_| false)?;
    Ok(Cache::open(Arc::new(|event| {
        if let Progress::Started { stage } = event {
            eprintln!("{stage}...");
        }
    }))?)
}

pub type Section = fn(&Cache) -> Result<()>;

/// Every one, or the one that the command line names.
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
        run(&cache)
    })
}

/// Adds a figure to each round of both sides. Each side goes first in turn.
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

/// What a command that succeeds prints.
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

/// `path` is from the top of the repository, or a built-in name.
pub fn scenario(path: &str) -> Result<Scenario> {
    Ok(Scenario::load(path.as_ref(), &Options::default())?)
}

pub fn job(cache: &Cache, scenario: &Scenario, spec: GuestSpec, tracking: Tracking) -> Result<Job> {
    let packages = scenario.guest.packages.clone();
    let guest = linger_guest_images::build(cache, &GuestSpec { packages, ..spec })?;
    let files = scenario
        .guest
        .files
        .iter()
        .map(|file| linger_guest_images::GuestFile {
            path: file.path.clone(),
            mode: file.mode,
            kind: linger_guest_images::FileKind::Regular(file.contents.clone()),
        });
    Ok(Job {
        child_program: Job::THIS_PROGRAM.into(),
        save_machines_in: None,
        library: linger_qemu::library(cache)?,
        hardware: Hardware {
            firmware: linger_qemu::firmware(cache)?,
            kernel: guest.kernel,
            vmlinux: guest.vmlinux,
            initramfs: guest.initramfs,
            kernel_args: guest.kernel_args,
            root_disk: guest.root_disk,
            run_disk: linger_guest_images::run_disk(&Vec::from_iter(files))?,
            run_disk_bytes: linger_guest_images::RUN_DISK_BYTES,
            run_disk_offset: linger_guest_images::RUN_DISK_OFFSET,
            memory_mib: scenario.guest.memory_mib,
            swap_mib: 0,
            scratch_disk_mib: 0,
        },
        script: scenario.script.clone(),
        seed: 0,
        tracking,
    })
}

pub struct Played {
    /// The host's time for each step. The last includes naming the flows.
    pub steps: Vec<Duration>,
    pub snapshots: Vec<Snapshot>,
    /// Of `exec` steps.
    pub output: String,
    /// Of the emulator's process.
    pub peak_mib: f64,
}

impl Played {
    /// One round: the guest's instructions from each snapshot to the next, in multiples of `unit`.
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

/// The most that a running process has had resident.
pub fn peak_mib(pid: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}

/// Of the last child that the main thread has before `is_over`.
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
