//! The command lines of `linger debug` and `linger dump`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

use super::Symbols;

#[derive(Args)]
#[command(after_help = "In gdb, `monitor help` lists what linger adds.

Example: linger debug 4 --secret pw=Zq7vK2xW9pLm4RtY -- -batch -ex bt")]
pub struct Debug {
    /// The row's id, as `linger where` and the view `residue` give it
    pub id: i64,
    /// Treat the id as that of a release, and stop at the call that gave the memory back
    #[arg(long)]
    pub release: bool,
    /// Treat the id as that of a flow
    #[arg(long, conflicts_with = "release")]
    pub flow: bool,
    #[command(flatten)]
    pub replay: Replay,
    /// Arguments for gdb
    #[arg(last = true, value_name = "GDB_ARGS")]
    pub gdb_arguments: Vec<OsString>,
}

#[derive(Args)]
pub struct Dump {
    /// The snapshot to go back to [default: the last]
    #[arg(long, value_name = "SNAPSHOT")]
    pub at: Option<String>,
    /// Go back to this time of the guest instead, such as a release's `guest_ns`
    #[arg(long, value_name = "NANOSECONDS", conflicts_with = "at")]
    pub time: Option<u64>,
    /// The file to write, which will hold the secrets
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Write the core of the process with this name or pid, for gdb [default: that of the machine, for drgn]
    #[arg(long, value_name = "NAME")]
    pub process: Option<String>,
    /// Also put the process's program and libraries into this new folder, with a script that loads them into gdb
    #[arg(long, value_name = "FOLDER", requires = "process")]
    pub code: Option<PathBuf>,
    #[command(flatten)]
    pub replay: Replay,
}

// The options that `debug` and `dump` share.
#[derive(Args)]
pub struct Replay {
    /// A secret that the run was given with --secret, whose value linger has not kept (may repeat)
    #[arg(long = "secret", value_name = "NAME=VALUE")]
    pub secrets: Vec<OsString>,
    /// The same, with the contents of a file as the value (may repeat)
    #[arg(long = "secret-file", value_name = "NAME=FILE")]
    pub secret_files: Vec<OsString>,
    #[command(flatten)]
    pub symbols: Symbols,
}
