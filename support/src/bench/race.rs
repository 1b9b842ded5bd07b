//! Times two plays that run at once on one CPU, so that any load on the host slows both equally.
//! This resolves differences of one percent, which are lost in the noise between consecutive plays.

use std::fs;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use linger_build_cache::Cache;
use linger_emulator::{Event, Job};
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::{Result, gaps};

/// The channels on which two plays tell each other that a step has begun.
type Rival = (Sender<()>, Receiver<()>);

/// Returns, for each job, the emulator's CPU time in each step but the last.
pub fn race(jobs: &[Job; 2], cache: &Cache) -> Result<[Vec<Duration>; 2]> {
    let ((to_first, from_second), (to_second, from_first)) = (mpsc::channel(), mpsc::channel());
    let [first, second] = std::thread::scope(|scope| {
        let start =
            |job, rival| scope.spawn(move || play(job, cache, rival).map_err(|it| it.to_string()));
        let plays = [
            start(&jobs[0], (to_second, from_second)),
            start(&jobs[1], (to_first, from_first)),
        ];
        plays.map(|it| it.join().expect("it does not panic"))
    });
    Ok([first?, second?])
}

fn play(job: &Job, cache: &Cache, rival: Rival) -> Result<Vec<Duration>> {
    let mut first_cpu = CpuSet::new();
    first_cpu.set(0);
    sched_setaffinity(None, &first_cpu)?;
    let mut marks = Vec::new();
    let outcome = linger_emulator::run(job, cache, &mut |event| {
        if let Event::StepStarted { .. } = event {
            marks.push(start_together(&rival));
        }
    })?;
    match outcome.failure {
        Some(failure) => Err(failure.message.into()),
        None => Ok(gaps(&marks.into_iter().collect::<Result<Vec<_>>>()?)),
    }
}

/// Stops this thread's emulator until the other reaches the same step, and returns its CPU time.
fn start_together((tell, hear): &Rival) -> Result<Duration> {
    let child = fs::read_to_string("/proc/thread-self/children")?;
    let child = Pid::from_raw(child.trim().parse()?).ok_or("there is no emulator")?;
    kill_process(child, Signal::STOP)?;
    let has_met = tell.send(()).is_ok() && hear.recv().is_ok();
    let time = cpu_time(child);
    kill_process(child, Signal::CONT)?;
    match has_met {
        true => time,
        false => Err("the other play has ended early".into()),
    }
}

/// Reads the process's CPU clock, which, unlike those of its threads, still works after it exits.
fn cpu_time(process: Pid) -> Result<Duration> {
    let process = nix::unistd::Pid::from_raw(process.as_raw_pid());
    Ok(nix::time::clock_getcpuclockid(process)?.now()?.into())
}
