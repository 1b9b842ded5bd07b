mod cache;
mod list;
mod pcap;
mod query;
mod run;

use linger_queries::Store;

use crate::arguments::{Arguments, CacheAction, Command, Shared, Where};
use crate::failure::{Failure, Result};
use crate::report::{self, Report};

pub fn execute(Arguments { command, shared }: Arguments) -> Result {
    match command {
        Command::Where(arguments) => show_where(&arguments, &shared),
        Command::Query { sql } => query::execute(sql, &shared),
        Command::Pcap { output } => pcap::execute(&output, &shared),
        _ if shared.run.is_some() => Err(Failure::bad_input(
            "--run picks a stored run for `where`, `query` and `pcap`; --name names a new one",
        )),
        Command::Run(arguments) => run::execute(&arguments, &shared),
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
    Report::new(&store, &run, snapshot, secret, arguments.reveal)?.print(shared.format)?;
    report::verdict(&run)
}
