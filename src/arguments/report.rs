//! The command line of `linger report`.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct Report {
    /// One run, two to compare, or more as a suite [default: the run that --run names, or the last run]
    #[arg(value_name = "RUN", conflicts_with = "run")]
    pub runs: Vec<String>,
    /// Cover the runs of the last `check`; with two RUNs, take them as a suite and do not compare them
    #[arg(long, conflicts_with = "run")]
    pub suite: bool,
    /// Cover every run in the store
    #[arg(long, conflicts_with_all = ["run", "runs", "suite"])]
    pub all: bool,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE.html")]
    pub output: PathBuf,
    /// Include the bytes that were found, which are masked by default
    #[arg(long)]
    pub reveal: bool,
}
