//! Measures whole built-in scenarios: the time of the steps and of the command, and peak memory.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use linger_build_cache::Cache;
use linger_pipeline::Settings;
use linger_support::bench::ratios::{self, Rounds};
use linger_support::bench::{self, Result};

use crate::{ROUNDS, unpatched};

const FIGURES: [&str; 3] = [
    "first step to last, s",
    "command to answer, s",
    "peak memory, MiB",
];

fn total(steps: &[Duration]) -> f64 {
    steps.iter().sum::<Duration>().as_secs_f64()
}

fn command_to_answer(name: &str) -> Result<f64> {
    let (folder, start) = (tempfile::tempdir()?, Instant::now());
    let mut linger = Command::new(env!("CARGO_BIN_EXE_linger"));
    linger.args(["run", name]).current_dir(folder.path());
    match linger
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()?
        .success()
    {
        true => Ok(start.elapsed().as_secs_f64()),
        false => Err(format!("linger run {name} failed").into()),
    }
}

pub fn against_qemu(cache: &Cache) -> Result<()> {
    let qemu = linger_qemu::baseline(cache)?;
    for name in ["apache-login", "emacs-su"] {
        let job = bench::job(name, &Settings::default())?;
        let (mut baseline, mut linger) = (Rounds::new(), Rounds::new());
        for _ in 0..ROUNDS {
            let played = unpatched::play(&qemu, &job)?;
            baseline.push(vec![
                total(&played.steps),
                played.whole.as_secs_f64(),
                played.peak_mib,
            ]);
            let played = bench::play(&job, cache)?;
            linger.push(vec![
                total(&played.steps),
                command_to_answer(name)?,
                played.peak_mib,
            ]);
        }
        let titles = FIGURES.map(|figure| format!("{name}: {figure}"));
        let columns = [("unpatched QEMU", &baseline), ("elastic", &linger)];
        println!(
            "{}\n",
            ratios::table(&titles.each_ref().map(String::as_str), "", &columns)
        );
    }
    Ok(())
}
