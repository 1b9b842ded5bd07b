//! `linger run`.

use std::sync::Arc;

use linger_pipeline::{Plan, Stored};
use linger_queries::{RunName, Store};

use crate::answers::{self, Whereabouts};
use crate::arguments::{Invocation, Play, Run, Shared};
use crate::failure::{Failure, Result};
use crate::output::{Format, note, print};
use crate::progress::Stages;
use crate::setup;
use crate::verbose::Verbose;

pub fn execute(arguments: &Run, shared: &Shared) -> Result {
    let settings = arguments.play.settings(arguments.kernel.as_ref())?;
    let mut plan = Plan::load(&arguments.scenario, &settings)?;
    plan.invocation = Invocation::of_this_command(&arguments.play, &[]).to_text();
    let wanted = arguments.play.name.as_deref();
    linger_queries::check_can_save(&shared.store, wanted)?;

    let stages = Arc::new(Stages::default());
    let name = wanted.map_or(RunName::Numbered(&plan.scenario.name), RunName::Exactly);
    let stored = play(&plan, (&arguments.play, shared), name, &stages);
    stages.close();
    let stored = stored?;
    if let Some(wanted) = wanted.filter(|&wanted| wanted != stored.name) {
        note(&format!(
            "Another run took the name `{wanted}` while this one was playing."
        ));
    }
    note(&format!(
        "Stored the run `{}` in {}",
        stored.name,
        shared.store.display()
    ));

    let store = Store::open(&shared.store)?;
    let run = store.run(Some(&stored.name))?;
    show(&store, &run, arguments.play.reveal, shared.format)?;
    answers::symbols::hint(&store, &run)?;
    answers::verdict(&run).map_err(|failure| Failure::no_verdict(stored.explain(&failure.message)))
}

fn play(
    plan: &Plan,
    (arguments, shared): (&Play, &Shared),
    name: RunName,
    stages: &Arc<Stages>,
) -> Result<Stored> {
    plan.check_secrets_are_sent()?;
    let built = setup::build(plan, &setup::open_cache(stages)?)?;
    let mut verbose = Verbose::new(arguments, &plan.scenario.script, stages);
    let outcome = built.play(&mut |event| {
        verbose.show(&event);
        stages.show_emulator(event, &plan.scenario.script);
    });
    drop(verbose);
    stages.finish_emulator(outcome.as_ref().is_ok_and(|it| it.failure.is_none()));
    answers::symbols::warn_of_problems(&built.debug_files);
    Ok(plan.store(&built, &outcome?, &shared.store, name)?)
}

fn show(store: &Store, run: &linger_queries::Run, reveal: bool, format: Format) -> Result {
    // A failed run gets no timeline, because its zeros would suggest that there is no residue.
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
