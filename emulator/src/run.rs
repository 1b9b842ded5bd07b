//! Plays a job once for each secret, and joins what the plays find.
//!
//! A tag can tell apart the bytes of only one secret. Replay is exact, so each play sees the same
//! execution. If the verdict needs it, the job is then played again with other secrets. One
//! last play follows the keys that the guest has made from them.

use linger_build_cache::Cache;
use linger_records::Loss;
use linger_scenario_format::script::{Action, Secret};

use crate::boot::{blame_damage, booted, without_packages};
use crate::branches::Plays;
use crate::error::Error;
use crate::findings::{drop_empty_snapshots, join, keep_output, same_execution};
use crate::job::{Event, Failure, Job, Outcome, Tracking};
use crate::keys;
use crate::output::{OutputFilter, mask_failure};
use crate::protocol::Tracked;
use crate::reading::{add_lacks, unreadable_parts};
use crate::symbols::check_kernel_symbols;
use crate::twins::{Outputs, Played, Recording, Spool, compare_with_twin};

pub fn run(job: &Job, cache: &Cache, on_event: &mut dyn FnMut(Event)) -> Result<Outcome, Error> {
    let followed = match job.tracking {
        Tracking::Off => 0,
        _ => job.script.secrets.len(),
    };
    let mut written = Vec::new();
    let mut keep_and_pass_on = |event| {
        written.extend(matches!(event, Event::StepWrote { .. }).then(|| event.clone()));
        on_event(event);
    };
    let mut output = OutputFilter::new(followed, &mut keep_and_pass_on);
    let mut spool = Spool::default();
    let mut played = Played::default();
    let mut start = None;
    let outcome = check_kernel_symbols(job).and_then(|()| match Start::of(job, cache)? {
        Err(failed) => Ok(failed),
        Ok(ready) => play_for_each_secret(
            job,
            start.insert(ready),
            &mut |event| output.hear(event),
            (&mut played.recordings, &mut spool),
        ),
    });
    played.outcome = blame_damage(job, cache, outcome)?;
    output.finish();
    let mut outcome = match start.filter(|_| job.tracking != Tracking::Off) {
        None => played.outcome,
        Some(mut start) => compare_with_twin(job, played, &mut spool, &mut |job, spool| {
            replay(job, &mut start, on_event, spool)
        })?,
    };
    keys::trace(job, cache, &mut outcome, on_event)?;
    (written.iter()).for_each(|event| keep_output(&mut outcome.findings, event));
    for step in &job.script.steps {
        if let Action::Exec(exec) = &step.action {
            for name in exec.snapshots_of_one_process() {
                drop_empty_snapshots(&mut outcome.findings, name);
            }
        }
    }
    let secrets = [&job.script.secrets, &job.script.watched, &outcome.born];
    (outcome.findings.losses).extend(secrets.into_iter().flatten().flat_map(notices));
    Ok(outcome)
}

/// What all plays of a run start from.
struct Start {
    plays: Plays,
    /// The parts of the kernel that linger cannot read.
    unreadable: Vec<Loss>,
}

impl Start {
    /// If the guest does not boot, gives that play's outcome.
    fn of(job: &Job, cache: &Cache) -> Result<Result<Self, Outcome>, Error> {
        let from = match booted(job, cache)? {
            Ok(folder) => folder,
            Err(failed) => return Ok(Err(failed)),
        };
        let is_tracking = job.tracking != Tracking::Off;
        let has_several = job.script.secrets.len() > 1 || job.twins.is_strict();
        Ok(Ok(Self {
            plays: Plays::new(from, is_tracking && has_several),
            unreadable: match is_tracking {
                true => unreadable_parts(job, &without_packages(job, cache)?, cache)?,
                false => Vec::new(),
            },
        }))
    }
}

/// Gives what the user must know about how a key file was read.
fn notices(secret: &Secret) -> impl Iterator<Item = Loss> {
    secret.decoded.notices.iter().map(|notice| Loss {
        kind: format!("{}{} {notice}", Loss::ABOUT_A_SECRET, secret.name),
        count: 1,
    })
}

/// Plays a job for a comparison. Of all its events, only the guest's time is passed on.
fn replay(
    job: &Job,
    start: &mut Start,
    on_event: &mut dyn FnMut(Event),
    spool: &mut Spool,
) -> Result<Played, Error> {
    let mut on_event = |event| {
        if let Event::GuestTime { .. } = event {
            on_event(event);
        }
    };
    let mut recordings = Vec::new();
    let outcome = play_for_each_secret(job, start, &mut on_event, (&mut recordings, spool))?;
    Ok(Played {
        outcome,
        recordings,
    })
}

/// Finishes the next of `plays`, if one is left.
fn next_outcome(
    job: &Job,
    plays: &mut Plays,
    on_event: &mut dyn FnMut(Event),
    (recordings, spool): (&mut Vec<Recording>, &mut Spool),
) -> Result<Option<Outcome>, Error> {
    let Some(tracked) = plays.next() else {
        return Ok(None);
    };
    let secret = tracked.map(|it| it.secret(job).name.clone());
    let (mut recording, mut outputs) = (
        Recording::of(secret.clone().unwrap_or_default()),
        Outputs::default(),
    );
    on_event(Event::Starting { secret });
    let mut on_event = |event| {
        outputs.hear(&event);
        on_event(event);
    };
    let outcome = plays.finish_next(job, &mut on_event, &mut |it| recording.keep(it, spool));
    recording.outputs = outputs;
    recordings.extend((!recording.secret.is_empty()).then_some(recording));
    outcome.map(Some)
}

fn play_for_each_secret(
    job: &Job,
    Start { plays, unreadable }: &mut Start,
    on_event: &mut dyn FnMut(Event),
    (recordings, spool): (&mut Vec<Recording>, &mut Spool),
) -> Result<Outcome, Error> {
    let is_tracking = job.tracking != Tracking::Off;
    let followed = (0..job.script.secrets.len()).filter(|_| is_tracking);
    let mut in_script = followed.map(Tracked::InScript);
    plays.order(in_script.next(), true);
    in_script.for_each(|tracked| plays.order(Some(tracked), false));
    let mut next = |plays: &mut Plays| next_outcome(job, plays, on_event, (recordings, spool));
    let mut all = next(plays)?.expect("a play was ordered");
    if !is_tracking {
        return Ok(all);
    }
    for secret in &all.born {
        plays.order(Some(Tracked::Born(secret.clone().into())), false);
    }
    while let Some(next) = next(plays)? {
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
        all.kernel_lacks.extend(next.kernel_lacks);
        all.key_findings.used.extend(next.key_findings.used);
    }
    all.findings.losses.extend_from_slice(unreadable);
    add_lacks(&mut all.findings.losses, &all.kernel_lacks);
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
