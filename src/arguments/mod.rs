//! The command line.

mod exec;
mod invocation;
mod replay;
mod report;
mod settings;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand, value_parser};
use linger_emulator::Tracking;
use linger_pipeline::tracking_name;
use linger_scenario_format::{CpuModel, DiskModel, Kernel, Layer, NicModel, limits};

use crate::output::Format;
pub use exec::Exec;
pub use invocation::{Invocation, PlaceInSuite};
pub use replay::{Debug, Dump, Replay};
pub use report::Report;
pub use settings::parse_secret;

const AFTER_HELP: &str = "\
Start with `linger run apache-login`.

Exit status:
  0  Success.
  1  A check failed, or `diff` found new residue.
  2  The usage or the input was wrong, and nothing was run.
  3  There is no verdict, for example because a build failed or the guest crashed.";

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
    /// The stored run to read [default: the last run; `query` reads all runs]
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
    /// Give a root shell in a guest, from which to feed in a secret and ask where it lives
    Shell(Shell),
    /// Compare two stored runs, and show which residue is gone, new or unchanged
    Diff {
        /// The run to compare against, such as the one before a fix
        run_a: String,
        /// The run to compare with it
        run_b: String,
        /// Do not mask names, such as file names, that contain a secret
        #[arg(long)]
        reveal: bool,
        /// Print only the releases, with one record for each group of them
        #[arg(long)]
        releases: bool,
        /// Match residue and releases as a baseline does, by their whole call paths, and count every added copy
        #[arg(long, conflicts_with_all = ["releases", "reveal"])]
        by_identity: bool,
    },
    /// Copy the runs of other stores into this store
    Merge {
        /// The SQLite files to copy from
        #[arg(required = true, value_name = "STORE")]
        stores: Vec<PathBuf>,
    },
    /// Show where each secret still lives in a stored run
    Where(Where),
    /// Show how one row of residue got there, copy by copy
    Why(Why),
    /// Replay a run up to the write of one row, or up to a release, and start gdb there
    Debug(Debug),
    /// Replay a run up to a snapshot, and write an ELF core of the machine or of one process
    Dump(Dump),
    /// Add functions and source lines to a stored run, from separate debug files
    Symbolize(Symbols),
    /// Run read-only SQL over the store
    Query {
        /// One statement over the views residue, flows, frames, lifetimes, exposure, packets...
        /// [default: a shell on a terminal, or else standard input]
        sql: Option<String>,
        /// Run a query that `linger list` names
        #[arg(long, value_name = "NAME", conflicts_with = "sql")]
        named: Option<String>,
    },
    /// Write a stored run, a suite, or two runs side by side, as one HTML page that needs no network
    Report(Report),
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
    /// Print linger.h, the C header with which a program declares the secrets that it creates
    Header,
    /// Print the man page
    Manual,
    /// Print the JSON Schema of a scenario
    Schema,
    /// List or remove the emulators, kernels and guests that linger has built
    Cache {
        #[command(subcommand)]
        action: Option<CacheAction>,
    },
}

#[derive(Args)]
pub struct Run {
    /// The name of a built-in scenario, or the path of a .toml file
    pub scenario: PathBuf,
    /// The kernel to boot: debian, newest, secure or another that `linger list` names, or the path of a source tree, .deb or bzImage [default: the scenario's]
    #[arg(long)]
    pub kernel: Option<Kernel>,
    #[command(flatten)]
    pub play: Play,
}

#[derive(Args)]
pub struct Shell {
    /// The name of a built-in scenario, or the path of a .toml file [default: a plain guest, with a made-up secret]
    pub scenario: Option<PathBuf>,
    /// Play this many of the scenario's first steps before the shell starts
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub steps: usize,
    /// The secret to follow by taint [default: the first]
    #[arg(long, value_name = "NAME")]
    pub follow: Option<String>,
    /// The kernel to boot, as for `run`
    #[arg(long)]
    pub kernel: Option<Kernel>,
    #[command(flatten)]
    pub play: Play,
}

#[derive(Args)]
pub struct Check {
    /// Names of built-in scenarios, .toml files, or folders of .toml files
    #[arg(required = true, value_name = "SCENARIO_OR_FOLDER")]
    pub scenarios: Vec<PathBuf>,
    /// The kernel to boot, as for `run`; repeat this to play each scenario on each kernel
    #[arg(long = "kernel", value_name = "KERNEL")]
    pub kernels: Vec<Kernel>,
    #[command(flatten)]
    pub results: Results,
    /// How many guests run at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=1024))]
    pub jobs: u16,
    /// Split the runs into N shards, and play only shard K, counted from 1
    #[arg(long, value_name = "K/N", default_value = "1/1", value_parser = shard)]
    pub shard: (usize, usize),
    /// Exit as `git bisect run` expects: 125 for no verdict, 128 for bad input
    #[arg(long)]
    pub bisect: bool,
    #[command(flatten)]
    pub play: Play,
}

// The options of `check` and `exec` that name a baseline, and files for the results.
#[derive(Args)]
pub struct Results {
    /// Fail only on findings that this TOML file does not accept, or that have grown
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Accept the present findings, and write them to the file that --baseline names
    #[arg(long, requires = "baseline")]
    pub update_baseline: bool,
    /// Also write the verdicts as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Also write the findings as SARIF 2.1.0
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
    /// Also write the report, as one HTML page
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
}

// The options that `run`, `check` and `exec` share.
#[derive(Args)]
pub struct Play {
    /// What to call the run [default: the scenario's name, for `check` the kernel's too, and a number]
    #[arg(long, value_name = "RUN", value_parser = run_name)]
    pub name: Option<String>,
    /// The seed for all randomness in the guest and in the scenario
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[arg(value_parser = value_parser!(u64).range(..=i64::MAX as u64))]
    pub seed: u64,
    /// Declare a secret, or replace its value in a scenario (may repeat)
    #[arg(long = "secret", value_name = "NAME=VALUE")]
    pub secrets: Vec<OsString>,
    /// Add to the kernel's command line (may repeat)
    #[arg(long, value_name = "KERNEL_ARGS")]
    pub append: Vec<String>,
    /// How many CPUs the guest has [default: the scenario's, or 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=i64::from(limits::CPUS)))]
    pub cpus: Option<u8>,
    /// The CPU model; with `check`, repeat this to play each scenario on each model
    #[arg(long = "cpu", value_name = "default|sse2|max")]
    pub cpu_models: Vec<CpuModel>,
    /// The kind of the guest's disks
    #[arg(long, value_name = "ide|virtio")]
    pub disk: Option<DiskModel>,
    /// The guest's network card
    #[arg(long, value_name = "ne2000|virtio")]
    pub nic: Option<NicModel>,
    /// How to track taint: `always` finds the same as `elastic` but is slower; `unsampled` also logs every copy, which is far slower; `off` is for timing, and gives no verdict
    #[arg(long, value_name = "MODE", default_value = "elastic", value_parser = tracking)]
    pub tracking: Tracking,
    /// Switch on a user-space defence, such as `heap`; `linger list` names them all (may repeat)
    #[arg(long = "layer", value_name = "NAME")]
    pub layers: Vec<Layer>,
    /// Measure how long data stays in the heap of the processes with this name
    #[arg(long, value_name = "PROCESS", value_parser = NonEmptyStringValueParser::new())]
    pub lifetimes: Option<String>,
    /// The vmlinux with DWARF that matches a --kernel given as a bzImage or a .deb
    #[arg(long, value_name = "FILE")]
    pub vmlinux: Option<PathBuf>,
    /// Give Debian's kernel and its modules source lines, from a download of about 1 GB
    #[arg(long)]
    pub kernel_lines: bool,
    /// Compile the kernel with this whole .config, and switch on only what linger needs
    #[arg(long = "kernel-dotconfig", value_name = "FILE")]
    pub dotconfig: Option<PathBuf>,
    /// Apply a patch to the kernel's source (may repeat)
    #[arg(long = "patch", value_name = "FILE")]
    pub patches: Vec<PathBuf>,
    /// Add to the kernel's configuration (may repeat)
    #[arg(long = "kernel-config", value_name = "FRAGMENT")]
    pub config_fragments: Vec<PathBuf>,
    /// Build a module against the kernel, and load it before the first step (may repeat)
    #[arg(long = "module", value_name = "FOLDER")]
    pub modules: Vec<PathBuf>,
    #[command(flatten)]
    pub symbols: Symbols,
    /// Show each step's output and the kernel's log as they come
    #[arg(short, long)]
    pub verbose: bool,
    /// Show the bytes that were found, which are masked by default
    #[arg(long)]
    pub reveal: bool,
}

// The options that say where to look for separate debug files.
#[derive(Args)]
pub struct Symbols {
    /// Look for separate debug files in this folder and below it (may repeat)
    #[arg(long = "debug-dir", value_name = "FOLDER")]
    pub debug_folders: Vec<PathBuf>,
    /// Download Debian's debug packages for the programs and libraries that lack symbols
    #[arg(long)]
    pub dbgsym: bool,
}

#[derive(Args)]
pub struct Where {
    /// The name of one secret [default: all]
    pub secret: Option<String>,
    /// The snapshot to show [default: the last]
    #[arg(long, value_name = "SNAPSHOT")]
    pub at: Option<String>,
    /// Print only the releases, with one record for each group of them
    #[arg(long)]
    pub releases: bool,
    /// Show the bytes that were found, which are masked by default
    #[arg(long)]
    pub reveal: bool,
}

#[derive(Args)]
pub struct Why {
    /// The row's id, as `linger where` and the view `residue` give it
    pub id: i64,
    /// Treat the id as that of a flow, to trace a copy that no snapshot saw
    #[arg(long)]
    pub flow: bool,
    /// Treat the id as that of a fault: show Kefence's report, and whether the access reached a secret
    #[arg(long, conflicts_with = "flow")]
    pub fault: bool,
    /// Print only the releases of the memory that held the copy, with one record for each
    #[arg(long, conflicts_with = "fault")]
    pub releases: bool,
    /// Show every copy in the chain in full, with its whole call stack
    #[arg(long)]
    pub all: bool,
    /// Show the row's bytes, and do not mask names that contain a secret
    #[arg(long)]
    pub reveal: bool,
}

#[derive(Subcommand)]
pub enum CacheAction {
    /// List what is cached (the default)
    List,
    /// Remove what has not been used recently, what is outdated, or everything
    Prune {
        /// Remove what has not been used for this long
        #[arg(long, value_name = "TIME", default_value = "30d")]
        #[arg(value_parser = humantime::parse_duration)]
        unused_for: Duration,
        /// Remove everything that no running linger process is using
        #[arg(long, conflicts_with = "unused_for")]
        all: bool,
        /// Remove what was built from Debian packages that have since been updated, or whose versions
        /// are unknown; this downloads the package lists
        #[arg(long, conflicts_with_all = ["unused_for", "all"])]
        outdated: bool,
    },
    /// Copy what `dist/make-bundle` needs into a folder
    #[command(hide = true)]
    Export { folder: PathBuf },
}

fn run_name(name: &str) -> Result<String, String> {
    let limit = limits::NAME_BYTES;
    if name.trim().is_empty() || name.len() > limit || name.contains(char::is_control) {
        return Err(format!(
            "a name must have 1 to {limit} bytes, and no control character"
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
    [
        Tracking::Elastic,
        Tracking::Always,
        Tracking::Unsampled,
        Tracking::Off,
    ]
    .into_iter()
    .find(|&tracking| tracking_name(tracking) == name)
    .ok_or("use `elastic`, `always`, `unsampled` or `off`")
}
