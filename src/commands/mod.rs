//! One module for each subcommand.

mod cache;
mod check;
mod diff;
mod diff_findings;
mod exec;
mod list;
mod manual;
mod merge;
mod pcap;
mod query;
mod replay;
mod report;
mod run;
mod shell;
mod symbolize;
mod why;

use linger_queries::Store;

use crate::answers::{self, Whereabouts};
use crate::arguments::{Arguments, CacheAction, Command, Shared, Where};
use crate::failure::{Failure, Result};
use crate::output::print;

pub fn execute(Arguments { command, shared }: Arguments) -> Result {
    match command {
        Command::Where(arguments) => show_where(&arguments, &shared),
        Command::Why(arguments) => why::execute(&arguments, &shared),
        Command::Debug(arguments) => replay::debug::execute(&arguments, &shared),
        Command::Dump(arguments) => replay::dump::execute(&arguments, &shared),
        Command::Symbolize(arguments) => symbolize::execute(&arguments, &shared),
        Command::Query { sql, named } => query::execute(sql, named, &shared),
        Command::Report(arguments) => report::execute(&arguments, &shared),
        Command::Pcap { output } => pcap::execute(&output, &shared),
        _ if shared.run.is_some() => Err(Failure::bad_input(
            "--run selects a stored run, and this command does not read one; use --name to name a new run",
        )),
        Command::Run(arguments) => run::execute(&arguments, &shared),
        Command::Check(arguments) => check::execute(&arguments, &shared),
        Command::Exec(arguments) => exec::execute(&arguments, &shared),
        Command::Shell(arguments) => shell::execute(&arguments, &shared),
        Command::Completions { shell } => manual::completions(shell),
        Command::Header => print(include_str!("../../client/linger.h")),
        Command::Manual => manual::man_page(),
        Command::Schema => print(linger_scenario_format::JSON_SCHEMA),
        Command::Diff {
            run_a,
            run_b,
            by_identity: true,
            ..
        } => diff_findings::execute([&run_a, &run_b], &shared),
        Command::Diff {
            run_a,
            run_b,
            reveal,
            releases,
            by_identity: false,
        } => diff::execute([&run_a, &run_b], reveal, releases, &shared),
        Command::Merge { stores } => merge::execute(&stores, &shared),
        Command::List => list::execute(shared.format),
        Command::Cache { action } => {
            cache::execute(action.unwrap_or(CacheAction::List), shared.format)
        }
    }
}

fn show_where(arguments: &Where, shared: &Shared) -> Result {
    let store = Store::open(&shared.store)?;
    let run = store.run(shared.run.as_deref())?;
    let (snapshot, secret) = (arguments.at.as_deref(), arguments.secret.as_deref());
    let whereabouts = Whereabouts::new(&store, &run, snapshot, secret, arguments.reveal)?;
    match arguments.releases {
        true => {
            answers::releases::require_record(&run)?;
            whereabouts.print_releases(shared.format)?;
        }
        false => whereabouts.print(shared.format)?,
    }
    answers::symbols::hint(&store, &run)?;
    answers::verdict(&run)
}
