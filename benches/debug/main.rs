//! Measures how long `linger debug` takes to reach gdb's prompt, beside the play that it repeats.

use std::path::Path;
use std::time::Instant;

use linger_support::bench::ratios::spread;
use linger_support::bench::{Result, linger};
use linger_support::need_host_packages;

const ROUNDS: usize = 5;
/// Each has one secret and no twin, so that its run is one play.
const SCENARIOS: [&str; 2] = ["argv-env", "apache-login"];

fn seconds(folder: &Path, arguments: &[&str]) -> Result<f64> {
    let start = Instant::now();
    linger(folder, arguments)?;
    Ok(start.elapsed().as_secs_f64())
}

/// The latest write is the furthest to go. A kernel's address has the most symbols to load.
fn latest_flow(folder: &Path, is_in_kernel: bool) -> Result<String> {
    let sql = format!(
        "SELECT id FROM flows WHERE (pc LIKE 'ffff%') = {is_in_kernel} ORDER BY written_ns DESC LIMIT 1"
    );
    let answer = linger(folder, &["query", "--format", "csv", &sql])?;
    Ok(answer
        .lines()
        .nth(1)
        .ok_or("the run has no such flow")?
        .to_owned())
}

fn main() -> Result<()> {
    need_host_packages(&["gdb"]);
    println!(
        "| Scenario | `run` | `debug`, in a process | `debug`, in the kernel |\n|---|--:|--:|--:|"
    );
    for scenario in SCENARIOS {
        let folder = tempfile::tempdir()?;
        let folder = folder.path();
        linger(folder, &["run", scenario])?;
        let flows = [latest_flow(folder, false)?, latest_flow(folder, true)?];
        let mut times = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            times[0].push(seconds(folder, &["run", scenario])?);
            for (flow, times) in flows.iter().zip(&mut times[1..]) {
                times.push(seconds(
                    folder,
                    &["debug", "--flow", flow, "--", "-nx", "-batch"],
                )?);
            }
        }
        let cells = times.map(|it| spread(it.into_iter(), " s"));
        println!("| `{scenario}` | {} |", cells.join(" | "));
    }
    Ok(())
}
