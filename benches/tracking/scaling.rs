//! Measures how time and memory grow when one dimension of a run is ten times as large.

use std::time::Duration;

use linger_build_cache::Cache;
use linger_pipeline::Settings;
use linger_support::bench::ratios::{self, Rounds};
use linger_support::bench::{self, Result};

use crate::ROUNDS;

const SECRET_BYTES: usize = 4096;
/// The dimensions and their usual values, in the order in which [`scenario`] takes them.
const SIZES: [(&str, usize); 4] = [
    ("guest RAM", 128),
    ("tainted bytes", 1),
    ("snapshots", 1),
    ("steps", 10),
];

fn scenario([ram_mib, tainted_mib, snapshots, steps]: [usize; 4]) -> String {
    let fill = format!(
        "{{ run = '''perl -0777 -e 'print scalar(<STDIN>) x {}' >/run/copies''', stdin = '{{{{secret}}}}' }},",
        (tainted_mib << 20) / SECRET_BYTES
    );
    let steps = "{ run = 'head -c 64 /run/copies >/run/head' },".repeat(steps);
    let snapshots = String::from_iter((0..snapshots).map(|n| format!("{{ snapshot = 's{n}' }},")));
    format!(
        "steps = [{fill}{steps}{snapshots}]\n\
         guest.memory_mib = {ram_mib}\nsecrets.secret.random_bytes = {SECRET_BYTES}\n"
    )
}

fn measure(cache: &Cache, sizes: [usize; 4]) -> Result<[f64; 2]> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("scaling.toml");
    std::fs::write(&path, scenario(sizes))?;
    let job = bench::job(path, &Settings::default())?;
    let played = bench::play(&job, cache)?;
    Ok([
        played.steps.iter().sum::<Duration>().as_secs_f64(),
        played.peak_mib,
    ])
}

pub fn times_ten(cache: &Cache) -> Result<()> {
    let mut rounds = vec![Rounds::new(); 1 + SIZES.len()];
    for _ in 0..ROUNDS {
        for (column, rounds) in rounds.iter_mut().enumerate() {
            let sizes =
                std::array::from_fn(|at| SIZES[at].1 * if at + 1 == column { 10 } else { 1 });
            rounds.push(measure(cache, sizes)?.into());
        }
    }
    let titles = ["as it is"].into_iter().chain(SIZES.map(|(name, _)| name));
    let columns = Vec::from_iter(titles.zip(&rounds));
    println!(
        "{}",
        ratios::table(&["time, s", "peak memory, MiB"], "", &columns)
    );
    Ok(())
}
