//! Plays a job once for each secret, and joins what the plays find.
//!
//! A tag can tell apart the bytes of only one secret. Replay is exact, so each play sees the same
//! execution.

use linger_build_cache::Cache;
use linger_scenario_format::script::Action;

use crate::boot::booted;
use crate::error::Error;
use crate::findings::{drop_empty_snapshots, join, same_execution};
use crate::job::{Event, Failure, Job, Outcome, Tracking};
use crate::output::{OutputFilter, mask_failure};
use crate::play::play;
use crate::protocol::{Purpose, Tracked};
use crate::symbols::check_kernel_symbols;

pub fn run(job: &Job, cache: &Cache, on_event: &mut dyn FnMut(Event)) -> Result<Outcome, Error> {
    let followed = match job.tracking {
        Tracking::Off => 0,
        _ => job.script.secrets.len(),
    };
    let mut output = OutputFilter::new(followed, on_event);
    let mut outcome = play_for_each_secret(job, cache, &mut |event| output.hear(event))?;
    output.finish();
    for step in &job.script.steps {
        if let Action::Exec(exec) = &step.action {
            if exec.is_strict {
                outcome.failure.get_or_insert(Failure {
                    message: "--strict needs a twin, and none was played".into(),
                    console: Vec::new(),
                });
            }
            drop_empty_snapshots(&mut outcome.findings, &exec.child_snapshot);
        }
    }
    Ok(outcome)
}

fn play_for_each_secret(
    job: &Job,
    cache: &Cache,
    on_event: &mut dyn FnMut(Event),
) -> Result<Outcome, Error> {
    check_kernel_symbols(job)?;
    let from = match booted(job, cache)? {
        Ok(folder) => folder,
        Err(failed) => return Ok(failed),
    };
    let mut play_for = |tracked: Option<Tracked>, is_first| {
        let secret = tracked.as_ref().map(|it| it.secret(job).name.clone());
        on_event(Event::Starting { secret });
        let from = from.clone();
        play(
            job,
            Purpose::Play {
                from,
                tracked,
                is_first,
            },
            on_event,
        )
    };
    if job.tracking == Tracking::Off {
        return play_for(None, true);
    }
    let mut in_script = (0..job.script.secrets.len()).map(Tracked::InScript);
    let mut all = play_for(in_script.next(), true)?;
    for tracked in in_script.chain(all.born.clone().into_iter().map(Tracked::Born)) {
        let next = play_for(Some(tracked), false)?;
        // A run that has failed is played on only to hide the other secrets in what it has written.
        if let Some(failure) = &mut all.failure {
            next.failure.inspect(|other| mask_failure(failure, other));
            continue;
        }
        all.failure = next.failure.or_else(|| {
            let message = "the guest ran differently when it was replayed for the next secret";
            (!same_execution(&all.findings, &next.findings)).then(|| Failure {
                message: message.to_owned(),
                console: Vec::new(),
            })
        });
        join(&mut all.findings, next.findings);
    }
    let secrets = [
        &job.script.secrets,
        &job.script.watched,
        &all.born,
        &all.logged,
    ];
    if secrets.iter().all(|it| it.is_empty()) && job.script.lifetimes.is_none() {
        all.failure.get_or_insert(Failure {
            message: "there was no secret: none was given, and the program declared none".into(),
            console: Vec::new(),
        });
    }
    Ok(all)
}
