//! Measures what the heap and stack layers cost real programs, natively on the host.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use linger_build_cache::Cache;
use linger_guest_images::layers::heap;
use linger_support::bench::Result;
use linger_support::bench::ratios::{self, Rounds};

use crate::programs::{BZIP2, EMACS, LUA, Program};

const ROUNDS: usize = 11;
const WORK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/layers/work");

/// A title, the name of a job in `work/run`, and its program if that is not the host's.
type Job = (&'static str, &'static str, Option<&'static Program>);

const LUA_TREES: Job = ("Lua, trees of tables", "lua-trees", Some(&LUA));
const EMACS_COMPILING: Job = ("Emacs, compiling Lisp", "emacs", Some(&EMACS));

pub fn heap(cache: &Cache) -> Result<()> {
    let library = heap::library(cache)?;
    let jobs = [
        ("Perl, hashes of strings", "perl", None),
        ("Python, JSON, all through `malloc`", "python", None),
        ("g++, a file of templates", "g++", None),
        LUA_TREES,
        EMACS_COMPILING,
    ];
    compare(&jobs, "Heap layer", |(_, name, program), has_layer| {
        let root = program.map(|it| it.build(cache, false)).transpose()?;
        let mut command = command(name, root.as_deref());
        command.envs(has_layer.then_some(("LD_PRELOAD", &library)));
        Ok(command)
    })
}

pub fn stack(cache: &Cache) -> Result<()> {
    let jobs = [
        ("bzip2", "bzip2", Some(&BZIP2)),
        LUA_TREES,
        ("Lua, strings and sorting", "lua-strings", Some(&LUA)),
        EMACS_COMPILING,
    ];
    compare(&jobs, "Stack layer", |(_, name, program), has_layer| {
        let root = program.map(|it| it.build(cache, has_layer)).transpose()?;
        Ok(command(name, root.as_deref()))
    })
}

/// Both sides run at once on one CPU, so that any load on the host slows both equally.
fn command(job: &str, root: Option<&Path>) -> Command {
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", "0", "bash", "run", job]);
    command.args(root).current_dir(WORK);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn compare(
    jobs: &[Job],
    layer: &str,
    command: impl Fn(Job, bool) -> Result<Command>,
) -> Result<()> {
    let [mut without, mut with]: [Rounds; 2] = [(); 2].map(|()| vec![Vec::new(); ROUNDS]);
    for &job in jobs {
        eprintln!("{}...", job.0);
        let mut commands = [command(job, false)?, command(job, true)?];
        for (without, with) in without.iter_mut().zip(&mut with) {
            let [plain, layered] = commands.each_mut().map(Command::spawn);
            let [plain, layered] = [finish(plain?)?, finish(layered?)?];
            if plain.1 != layered.1 {
                return Err(format!("{} gave another result", job.0).into());
            }
            without.push(plain.0);
            with.push(layered.0);
        }
    }
    let titles = Vec::from_iter(jobs.iter().map(|job| job.0));
    let columns = [("No layer", &without), (layer, &with)];
    println!("{}\n", ratios::table(&titles, " s", &columns));
    Ok(())
}

/// Waits for the job, and returns its CPU time and its output.
fn finish(job: Child) -> Result<(f64, Vec<u8>)> {
    let output = job.wait_with_output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        return Err(format!("a job failed: {errors}").into());
    }
    let times = errors.lines().last().unwrap_or_default().split(' ');
    let seconds: std::result::Result<f64, _> = times.map(str::parse::<f64>).sum();
    Ok((seconds?, output.stdout))
}
