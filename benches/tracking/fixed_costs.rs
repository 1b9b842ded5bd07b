//! Measures what a run costs however little its program does: a play, a further secret, a snapshot.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use linger_build_cache::Cache;
use linger_support::bench::ratios::{self, Rounds, spread};
use linger_support::bench::{self, Result};
use linger_support::need_host_packages;

const ROUNDS: usize = 7;
/// The cost of one snapshot or child is found from this many.
const MANY: usize = 100;
const SECRETS: [&str; 8] = [
    "Zq7vK2xW9pLm4RtY",
    "h3NcB8uJd5GsE1oA",
    "Xw6TfQ0iVk9YbM2r",
    "p4LzC7nHa1DgU8eS",
    "Kj5RyO3mFt6WqI0v",
    "b9EuP2sZc4XhN7lG",
    "Ta8MdV1kYo5JwB3f",
    "r0GiS6xQe2CnL9zH",
];

/// The grep finds nothing, so its status is 1.
const WITH_GDB: &str = "echo -n $0 >input &&
    gdb -nx -batch -ex 'catch syscall exit_group' -ex 'run <input' -ex 'gcore core' ./small &&
    test -s core && ! grep -q $0 core";

/// Gives the CPU time and the wall-clock time of `work`, which must wait for its processes.
fn times(work: impl FnOnce() -> Result<String>) -> Result<Vec<f64>> {
    let (before, start) = (bench::cpu_seconds_of_children()?, Instant::now());
    work()?;
    let wall = start.elapsed().as_secs_f64();
    Ok(vec![bench::cpu_seconds_of_children()? - before, wall])
}

fn exec(folder: &Path, secrets: usize, options: &str, children: usize) -> Result<Vec<f64>> {
    let declared = (0..secrets).map(|it| format!("--secret s{it}={} ", SECRETS[it]));
    let sent = (0..secrets).map(|it| format!("{{{{s{it}}}}}"));
    let (declared, sent) = (String::from_iter(declared), String::from_iter(sent));
    let line = format!("exec {declared} {options} --stdin {sent} -- ./small {children}");
    times(|| bench::linger(folder, &Vec::from_iter(line.split_whitespace())))
}

fn run_with_snapshots(folder: &Path, count: usize) -> Result<Vec<f64>> {
    let steps = (0..count).map(|it| format!("{{ sleep = '10ms' }}, {{ snapshot = 's{it}' }},"));
    let scenario = format!(
        "steps = [{{ run = 'cat >/run/secret', stdin = '{{{{secret}}}}' }}, {}]\nsecrets.secret = '{}'",
        String::from_iter(steps),
        SECRETS[0]
    );
    std::fs::write(folder.join("snapshots.toml"), scenario)?;
    times(|| bench::linger(folder, &["run", "snapshots.toml"]))
}

pub fn all(_: &Cache) -> Result<()> {
    need_host_packages(&["gdb"]);
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    std::fs::write(folder.join("small.c"), include_str!("small.c"))?;
    let shell = |script: &str| {
        let mut sh = Command::new("sh");
        bench::output_of(sh.args(["-c", script, SECRETS[0]]).current_dir(folder))
    };
    shell("gcc -g -O2 -Wall -Werror -Wl,-z,now -o small small.c")?;
    // The first run may have to boot the guest.
    exec(folder, 1, "", 0)?;

    let [mut gdb, mut one, mut eight, mut twin, mut twins] = <[Rounds; 5]>::default();
    let [mut snapshot, mut child] = <[Vec<f64>; 2]>::default();
    let each_ms = |many: Vec<f64>, few: &[f64]| (many[0] - few[0]) * 1000.0 / MANY as f64;
    for round in 0..ROUNDS {
        gdb.push(times(|| shell(WITH_GDB))?);
        one.push(exec(folder, 1, "", 0)?);
        child.push(each_ms(exec(folder, 1, "", MANY)?, &one[round]));
        eight.push(exec(folder, 8, "", 0)?);
        twin.push(exec(folder, 1, "--strict", 0)?);
        twins.push(exec(folder, 4, "--strict", 0)?);
        let few = run_with_snapshots(folder, 1)?;
        snapshot.push(each_ms(run_with_snapshots(folder, 1 + MANY)?, &few));
    }
    let print = |columns: &[(&str, &Rounds)]| {
        println!(
            "{}\n",
            ratios::table(&["CPU time", "wall-clock time"], " s", columns)
        );
    };
    print(&[("gdb, gcore and grep", &gdb), ("exec", &one)]);
    print(&[
        ("one secret", &one),
        ("eight", &eight),
        ("one, strict", &twin),
        ("four, strict", &twins),
    ]);
    println!("A snapshot: {}", spread(snapshot.into_iter(), " ms"));
    println!("A child: {}", spread(child.into_iter(), " ms"));
    Ok(())
}
