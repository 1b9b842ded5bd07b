//! `linger check`.

mod baseline_file;
mod comparison;
mod junit;
pub(super) mod outcome;
pub(super) mod result_files;
mod sarif;
mod suite;

use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use linger_pipeline::Built;
use linger_queries::{RunName, Store, Verdict};
use linger_scenario_format::Expectation;

use crate::answers;
use crate::arguments::{Check, Play, Shared};
use crate::failure::{Failure, Result, Status};
use crate::output::{Format, count, print, print_rows};
use crate::progress::Stages;
use crate::setup;
use crate::verbose::Verbose;
use outcome::Outcome;
use result_files::ResultFiles;
use suite::Entry;

pub fn execute(arguments: &Check, shared: &Shared) -> Result {
    let files = ResultFiles::open("check", &arguments.results, shared, None)?;
    let mut entries = suite::entries(arguments)?;
    for entry in &mut entries {
        files.apply_baseline(&mut entry.plan);
        linger_queries::check_can_save(&shared.store, entry.name.as_deref())?;
    }
    linger_queries::check_can_save(&shared.store, None)?;

    let stages = Arc::new(Stages::default());
    let outcomes = play_all(&entries, arguments, shared, &stages);
    stages.close();
    let outcomes = outcomes?;

    match shared.format {
        Format::Table => print(String::from_iter(outcomes.iter().map(Outcome::screen)))?,
        format => print_rows(&outcome::records(&outcomes), format)?,
    }
    files.finish(&outcomes, arguments.play.reveal)?;
    for run in outcomes.iter().filter_map(|it| it.run.as_deref()) {
        let store = Store::open(&shared.store)?;
        answers::symbols::hint(&store, &store.run(Some(run))?)?;
    }
    conclude(&outcomes, arguments.bisect, shared.format)
}

fn play_all(
    entries: &[Entry],
    arguments: &Check,
    shared: &Shared,
    stages: &Arc<Stages>,
) -> Result<Vec<Outcome>> {
    let cache = setup::open_cache(stages)?;
    // Build everything before playing anything. Each build uses every core, and bad input that a
    // build finds must stop the suite before it starts.
    let mut queue: Vec<(usize, Result<Built>)> = Vec::new();
    let mut refused = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        if let Err(unsent) = entry.plan.check_secrets_are_sent() {
            refused.push((index, Err(unsent.into())));
            continue;
        }
        let is_alike = |&&(earlier, _): &&(usize, _)| entries[earlier].is_built_like(entry);
        let failed_before = queue
            .iter()
            .filter(is_alike)
            .find_map(|(_, it)| it.as_ref().err());
        match failed_before
            .cloned()
            .map_or_else(|| setup::build(&entry.plan, &cache), Err)
        {
            Err(failure) if failure.status == Status::BadInput => return Err(failure),
            built => queue.push((index, built)),
        }
    }

    let queue = Mutex::new(refused.into_iter().chain(queue));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || {
        let play = |(index, built)| {
            (
                index,
                play_one(&entries[index], built, (&arguments.play, shared), stages),
            )
        };
        Vec::from_iter(std::iter::from_fn(next).map(play))
    };
    let mut outcomes = thread::scope(|scope| {
        let workers = (0..entries.len().min(arguments.jobs.into())).map(|_| scope.spawn(work));
        let workers = Vec::from_iter(workers).into_iter();
        let finished = workers.map(|worker| worker.join().ok());
        finished.collect::<Option<Vec<_>>>()
    })
    .ok_or_else(|| Failure::no_verdict("a run crashed, which is a bug in linger"))?
    .into_iter()
    .flatten()
    .collect::<Vec<_>>();
    outcomes.sort_by_key(|&(index, _)| index);
    Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
}

fn play_one(
    entry: &Entry,
    built: Result<Built>,
    (arguments, shared): (&Play, &Shared),
    stages: &Stages,
) -> Outcome {
    let (title, start) = (&entry.title, Instant::now());
    let name = (entry.name.as_deref()).map_or(RunName::Numbered(&entry.stem), RunName::Exactly);
    let stored = built.and_then(|built| {
        let script = &entry.plan.scenario.script;
        stages.start(title);
        let mut verbose = Verbose::new(arguments, script, stages).titled(title);
        let played = built.play(&mut |event| {
            verbose.show(&event);
            stages.show_briefly(title, event, script);
        });
        drop(verbose);
        stages.finish(title, played.as_ref().is_ok_and(|it| it.failure.is_none()));
        answers::symbols::warn_of_problems(&built.debug_files);
        Ok(entry.plan.store(&built, &played?, &shared.store, name)?)
    });
    let mut outcome = Outcome::new(title, &entry.plan.scenario, start.elapsed());
    if let Err(failure) =
        stored.and_then(|it| outcome.read(&shared.store, (&entry.plan, &it), arguments.reveal))
    {
        outcome.failure = Some(failure.message);
    }
    outcome
}

fn conclude(outcomes: &[Outcome], bisect: bool, format: Format) -> Result {
    let checks = || outcomes.iter().flat_map(|outcome| &outcome.checks);
    let with = |verdict| checks().filter(|it| it.result.verdict == verdict).count() as u64;
    let [passed, failed, undecided, skipped] = Verdict::ALL.map(with);
    let broken = outcomes.iter().filter(|it| it.failure.is_some()).count() as u64;
    let tally = format!(
        "{passed} passed, {failed} failed, {undecided} without a verdict, {skipped} skipped, in {}",
        count(outcomes.len() as u64, "run")
    );
    if format == Format::Table {
        print(tally + "\n")?;
    }

    let found_residue = checks()
        .any(|it| it.result.verdict == Verdict::Fail && it.result.expectation == Expectation::None);
    let failures = format!("{} failed", count(failed, "check"));
    match () {
        // Only checks with `expect = "some"` failed. The scenario does not work on this commit, so a
        // bisection should skip the commit.
        _ if failed > 0 && bisect && !found_residue => Err(Failure::no_verdict(failures)),
        _ if failed > 0 => Err(Failure::failed(failures)),
        _ if broken > 0 => Err(Failure::no_verdict(format!(
            "no verdict from {}",
            count(broken, "run")
        ))),
        _ if undecided > 0 => Err(Failure::no_verdict(format!(
            "no verdict from {}",
            count(undecided, "check")
        ))),
        _ if passed == 0 => Err(Failure::no_verdict("no verdict: no check was judged")),
        _ => Ok(()),
    }
}
