//! The command line.

mod exec;
mod settings;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand, value_parser};
use linger_emulator::Tracking;
use linger_pipeline::tracking_name;
use linger_scenario_format::{Kernel, Layer, limits};

use crate::output::Format;
pub use exec::Exec;
pub use settings::parse_secret;

const AFTER_HELP: &str = "\
Start with `linger run apache-login`.

Exit status: 0 done; 1 a check failed; 2 bad usage or input, and nothing was run; 3 no verdict.";

#[derive(Parser)]
#[command(version, about, after_help = AFTER_HELP)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Args)]
#[command(next_help_heading = "Shared options")]
pub struct Shared {
    /// The SQLite file that holds runs
    #[arg(long, global = true, value_name = "FILE", default_value = "linger.db")]
    pub store: PathBuf,
    /// The stored run to read [default: the last; for `query`, all]
    #[arg(long, global = true, value_name = "NAME")]
    pub run: Option<String>,
    /// How to print the answer
    #[arg(long, global = true, value_enum, default_value_t = Format::Table)]
    pub format: Format,
}

#[derive(Subcommand)]
pub enum Command {
    /// Play a scenario in a guest, store its snapshots, and show where each secret still lives
    Run(Run),
    /// Play scenarios, and judge their checks
    Check(Check),
    /// Run one program from the host in a guest, and check that it wipes its secrets
    Exec(Box<Exec>),
    /// Show the residue that is gone, new and unchanged from one stored run to another
    Diff {
        run_a: String,
        run_b: String,
        /// Show names that spell a secret
        #[arg(long)]
        reveal: bool,
    },
    /// Copy other stores' runs into this one
    Merge {
        #[arg(required = true, value_name = "STORE")]
        stores: Vec<PathBuf>,
    },
    /// Show where each secret still lives in a stored run
    Where(Where),
    /// Show how one row of residue got there, copy by copy
    Why(Why),
    /// Run read-only SQL over the store
    Query {
        /// One statement over the views residue, flows, frames, lifetimes, exposure, packets...
        /// [default: a shell on a terminal, or else standard input]
        sql: Option<String>,
        /// Run a query that `linger list` names
        #[arg(long, value_name = "NAME", conflicts_with = "sql")]
        named: Option<String>,
    },
    /// Write a stored run, or two side by side, as one HTML page that needs no network
    Report {
        /// [default: that of --run, or the last]
        #[arg(value_name = "RUN", num_args = 0..=2, conflicts_with = "run")]
        runs: Vec<String>,
        /// The file to write, or - for standard output
        #[arg(short, long, value_name = "FILE.html")]
        output: PathBuf,
        /// Put the bytes that were found in the page
        #[arg(long)]
        reveal: bool,
    },
    /// Write a stored run's Ethernet frames as a pcap file
    Pcap {
        /// The file to write, or - for standard output
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// List the built-in scenarios, kernels, layers and named queries
    List,
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print linger.h, with which a program declares the secrets that it makes
    Header,
    /// Print the man page
    Manual,
    /// Print the JSON Schema of a scenario
    Schema,
    /// List or prune what has been built
    Cache {
        #[command(subcommand)]
        action: Option<CacheAction>,
    },
}

#[derive(Args)]
pub struct Run {
    /// The name of a built-in scenario, or the path of a .toml file
    pub scenario: PathBuf,
    /// debian, stock, secure, or the path of a source tree, .deb or bzImage [default: the scenario's]
    #[arg(long)]
    pub kernel: Option<Kernel>,
    #[command(flatten)]
    pub play: Play,
}

#[derive(Args)]
pub struct Check {
    /// Built-in names, .toml files, or folders of them
    #[arg(required = true, value_name = "SCENARIO_OR_FOLDER")]
    pub scenarios: Vec<PathBuf>,
    /// As for `run`; may repeat, to play each scenario on each
    #[arg(long = "kernel", value_name = "KERNEL")]
    pub kernels: Vec<Kernel>,
    /// Also write the verdicts as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// How many guests run at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=1024))]
    pub jobs: u16,
    /// Play only the Kth of every N runs, counted from 1
    #[arg(long, value_name = "K/N", default_value = "1/1", value_parser = shard)]
    pub shard: (usize, usize),
    /// Exit as `git bisect run` expects: 125 for no verdict, 128 for bad input
    #[arg(long)]
    pub bisect: bool,
    #[command(flatten)]
    pub play: Play,
}

/// What `run`, `check` and `exec` share.
#[derive(Args)]
pub struct Play {
    /// What to call the run [default: the scenario's name and a number]
    #[arg(long, value_name = "RUN", value_parser = run_name)]
    pub name: Option<String>,
    /// Fixes all that is random, in the guest and in the scenario
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[arg(value_parser = value_parser!(u64).range(..=i64::MAX as u64))]
    pub seed: u64,
    /// The value of a secret, in place of the scenario's (may repeat)
    #[arg(long = "secret", value_name = "NAME=VALUE")]
    pub secrets: Vec<OsString>,
    /// Add to the kernel's command line (may repeat)
    #[arg(long, value_name = "KERNEL_ARGS")]
    pub append: Vec<String>,
    /// `always` is the slower reference; `off` is for timing, and gives no verdict
    #[arg(long, value_name = "elastic|always|off", default_value = "elastic", value_parser = tracking)]
    pub tracking: Tracking,
    /// Switch on a layer of wiping that `linger list` names, such as `heap` (may repeat)
    #[arg(long = "layer", value_name = "NAME")]
    pub layers: Vec<Layer>,
    /// Measure how long the heap bytes of the processes with this name live
    #[arg(long, value_name = "PROCESS", value_parser = NonEmptyStringValueParser::new())]
    pub lifetimes: Option<String>,
    /// The same kernel with DWARF, for a --kernel that is a bzImage or a .deb
    #[arg(long, value_name = "FILE")]
    pub vmlinux: Option<PathBuf>,
    /// Apply a patch to the kernel's source (may repeat)
    #[arg(long = "patch", value_name = "FILE")]
    pub patches: Vec<PathBuf>,
    /// Add to the kernel's configuration (may repeat)
    #[arg(long = "kernel-config", value_name = "FRAGMENT")]
    pub config_fragments: Vec<PathBuf>,
    /// Build a module against the kernel, and load it before the first step (may repeat)
    #[arg(long = "module", value_name = "FOLDER")]
    pub modules: Vec<PathBuf>,
    /// Show the bytes that were found
    #[arg(long)]
    pub reveal: bool,
}

#[derive(Args)]
pub struct Where {
    /// The name of one secret [default: all]
    pub secret: Option<String>,
    /// The snapshot to show [default: the last]
    #[arg(long, value_name = "SNAPSHOT")]
    pub at: Option<String>,
    /// Show the bytes that were found
    #[arg(long)]
    pub reveal: bool,
}

#[derive(Args)]
pub struct Why {
    /// The row's id, as `linger where` and the view `residue` give it
    pub id: i64,
    /// The id is a flow's, so that a copy that no snapshot saw can be traced too
    #[arg(long)]
    pub flow: bool,
    /// The id is a fault's: show Kefence's report, and whether the access reached a secret
    #[arg(long, conflicts_with = "flow")]
    pub fault: bool,
    /// Show every hop of the chain in full, with its whole call stack
    #[arg(long)]
    pub all: bool,
    /// Show the row's bytes, and names that spell a secret
    #[arg(long)]
    pub reveal: bool,
}

#[derive(Subcommand)]
pub enum CacheAction {
    /// List what is cached (the default)
    List,
    /// Remove what has not been used lately
    Prune {
        /// Remove what has not been used for this long
        #[arg(long, value_name = "TIME", default_value = "30d")]
        #[arg(value_parser = humantime::parse_duration)]
        unused_for: Duration,
        /// Remove all that no running linger uses
        #[arg(long, conflicts_with = "unused_for")]
        all: bool,
    },
}

fn run_name(name: &str) -> Result<String, String> {
    let limit = limits::NAME_BYTES;
    if name.trim().is_empty() || name.len() > limit || name.contains(char::is_control) {
        return Err(format!(
            "a name has 1 to {limit} bytes, and no control character"
        ));
    }
    Ok(name.to_owned())
}

fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text.split_once('/');
    let numbers = numbers.and_then(|(k, n)| k.trim().parse().ok().zip(n.trim().parse().ok()));
    numbers
        .filter(|&(k, n)| (1..=n).contains(&k))
        .ok_or("write K/N with K from 1 to N, as in 1/4")
}

fn tracking(name: &str) -> Result<Tracking, &'static str> {
    [Tracking::Elastic, Tracking::Always, Tracking::Off]
        .into_iter()
        .find(|&tracking| tracking_name(tracking) == name)
        .ok_or("use `elastic`, `always` or `off`")
}
