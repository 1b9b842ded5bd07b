//! What the heap and stack layers cost real programs, on the host itself.

use std::path::Path;
use std::process::Command;

use linger_build_cache::Cache;
use linger_guest_images::layers::heap;

use crate::programs::{BZIP2, EMACS, LUA, Program};
use crate::support::ratios::{self, Rounds};
use crate::support::{self, Result};

const ROUNDS: usize = 21;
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

fn command(job: &str, root: Option<&Path>) -> Command {
    let mut command = Command::new("bash");
    command.args(["run", job]).args(root).current_dir(WORK);
    command
}

fn compare(
    jobs: &[Job],
    layer: &str,
    command: impl Fn(Job, bool) -> Result<Command>,
) -> Result<()> {
    let mut rounds: [Rounds; 2] = [(); 2].map(|()| vec![Vec::new(); ROUNDS]);
    for &job in jobs {
        eprintln!("{}...", job.0);
        let mut commands = [command(job, false)?, command(job, true)?];
        let (_, expected) = run(&mut commands[0])?;
        support::in_turns(&mut rounds, |side| match run(&mut commands[side])? {
            (seconds, output) if output == expected => Ok(seconds),
            _ => Err(format!("{} gave another result", job.0).into()),
        })?;
    }
    let titles = Vec::from_iter(jobs.iter().map(|job| job.0));
    let columns = [("No layer", &rounds[0]), (layer, &rounds[1])];
    println!("{}\n", ratios::table(&titles, " s", &columns));
    Ok(())
}

/// Its CPU time, and its output.
fn run(command: &mut Command) -> Result<(f64, Vec<u8>)> {
    let output = command.output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        return Err(format!("{command:?} failed: {errors}").into());
    }
    let times = errors.lines().last().unwrap_or_default().split(' ');
    let seconds: std::result::Result<f64, _> = times.map(str::parse::<f64>).sum();
    Ok((seconds?, output.stdout))
}
