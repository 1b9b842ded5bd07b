//! `linger run`.

use std::sync::Arc;

use linger_queries::{RunName, Store};

use crate::answers::{self, Whereabouts};
use crate::arguments::{Run, Shared};
use crate::failure::{Failure, Result};
use crate::output::{Format, note, print};
use crate::progress::Stages;
use crate::runner::{self, Plan, Played};

pub fn execute(arguments: &Run, shared: &Shared) -> Result {
    let plan = Plan::new(
        &arguments.scenario,
        arguments.kernel.as_ref(),
        &arguments.play,
    )?;
    let wanted = arguments.play.name.as_deref();
    linger_queries::check_can_save(&shared.store, wanted)?;

    let stages = Arc::new(Stages::default());
    let name = wanted.map_or(RunName::Numbered(&plan.scenario.name), RunName::Exactly);
    let played = play(&plan, shared, name, &stages);
    stages.close();
    let played = played?;
    if let Some(wanted) = wanted.filter(|&wanted| wanted != played.name) {
        note(&format!("Another run took the name `{wanted}` meanwhile."));
    }
    note(&format!(
        "Stored the run `{}` in {}",
        played.name,
        shared.store.display()
    ));

    let store = Store::open(&shared.store)?;
    let run = store.run(Some(&played.name))?;
    show(&store, &run, arguments.play.reveal, shared.format)?;
    answers::verdict(&run).map_err(|failure| Failure::no_verdict(played.explain(&failure.message)))
}

fn play(plan: &Plan, shared: &Shared, name: RunName, stages: &Arc<Stages>) -> Result<Played> {
    let cache = runner::open_cache(stages)?;
    plan.play(
        plan.build(&cache)?,
        (&shared.store, name),
        &mut |event| stages.show_emulator(event, &plan.scenario.script),
        |succeeded| stages.finish_emulator(succeeded),
    )
}

fn show(store: &Store, run: &linger_queries::Run, reveal: bool, format: Format) -> Result {
    // Zeros from a run with no verdict would read as a clean machine.
    if format == Format::Table && run.failure.is_none() {
        print(answers::timeline(store, run)? + "\n")?;
    }
    Whereabouts::new(store, run, None, None, reveal)?.print(format)?;
    if format == Format::Table {
        print(answers::lifetimes(store, run, reveal)?)?;
        print(answers::faults::of_run(store, run, reveal)?)?;
    }
    match (answers::checks(store, run, reveal)?, format) {
        (checks, _) if checks.is_empty() => {}
        (checks, Format::Table) => print(format!("\nChecks:\n{checks}"))?,
        (checks, _) => note(&format!("Checks:\n{checks}")),
    }
    Ok(())
}
