//! Plays a run's twin, and applies what the comparison shows to the run's findings.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::Duration;

use linger_records::{Findings, Loss};
use linger_scenario_format::make_up_twin;
use linger_scenario_format::script::{Action, Replacement, Script, Secret, Step};

use super::comparison::Comparison;
use super::hidden::HiddenBytes;
use super::path::divergence;
use super::public::Public;
use super::recording::{Played, Spool};
use crate::error::Error;
use crate::job::{Failure, Job, Outcome};

/// How much later the program starts in the replay that tells noise from hidden flows. This is more
/// than a tick of the kernel's coarse clocks, and changes each of the lower digits of a fine one.
const DELAY: Duration = Duration::from_nanos(13_579_248);

const ADVICE: &str = "--twin NAME=VALUE gives a secret that the program accepts";
const NOISE: &str = "the twin differs in untainted bytes that also change with the timing alone, which are taken for noise";

/// Plays a job once for each of its secrets, and shows the user nothing of it.
pub type Replay<'a> = dyn FnMut(&Job, &mut Spool) -> Result<Played, Error> + 'a;

/// Gives the outcome of `run`, after comparing it with a twin if its verdict needs one.
pub fn compare_with_twin(
    job: &Job,
    mut run: Played,
    spool: &mut Spool,
    replay: &mut Replay,
) -> Result<Outcome, Error> {
    let (plan, secrets) = (&job.twins, secrets_of(&job.script, &run));
    let is_needed =
        || plan.is_strict() || plan.verdict_hangs_on_chance((&job.script, &run.outcome), &secrets);
    if run.outcome.failure.is_some() || !is_needed() {
        return Ok(run.outcome);
    }
    match try_twin(job, &mut run, spool, replay) {
        Ok(()) => {}
        Err(Problem::Start(error)) => return Err(error),
        Err(Problem::Useless { what, advice }) if plan.is_strict() => {
            run.outcome.failure.get_or_insert(Failure {
                message: format!(
                    "the twin {what}, so --strict cannot tell what depends on the secret; {advice}"
                ),
                console: Vec::new(),
            });
        }
        Err(Problem::Useless { what, advice }) => {
            let kind = format!(
                "the twin {what}, so bytes that chance could explain count as a leak; {advice}"
            );
            add_loss(&mut run.outcome.findings, kind, 1);
        }
    }
    Ok(run.outcome)
}

enum Problem {
    Start(Error),
    /// The twin proves nothing. `what` continues a sentence that starts with "the twin".
    Useless {
        what: String,
        advice: &'static str,
    },
}

impl Problem {
    fn useless(what: impl Into<String>, advice: &'static str) -> Self {
        let what = what.into();
        Self::Useless { what, advice }
    }

    fn other_path(how: &str) -> Self {
        Self::useless(format!("took another path ({how})"), ADVICE)
    }

    fn too_large(cause: impl Display) -> Self {
        let what = format!("has more memory than can be compared ({cause})");
        Self::useless(
            what,
            "check fewer snapshots or a smaller input, and leave room in TMPDIR",
        )
    }
}

fn play(job: &Job, spool: &mut Spool, replay: &mut Replay) -> Result<Played, Problem> {
    let played = replay(job, spool).map_err(Problem::Start)?;
    (spool.problem.as_ref()).map_or(Ok(played), |cause| Err(Problem::too_large(cause)))
}

fn try_twin(
    job: &Job,
    run: &mut Played,
    spool: &mut Spool,
    replay: &mut Replay,
) -> Result<(), Problem> {
    let secrets = secrets_of(&job.script, run);
    if secrets.is_empty() {
        let advice = "give a --secret, as a watched value cannot be changed";
        return Err(Problem::useless("needs a secret to change", advice));
    }
    let twin_job = twin_job(job, &run.outcome.born);
    let twin_job = twin_job.ok_or_else(|| Problem::useless("could not be made up", ADVICE))?;
    let twin = play(&twin_job, spool, replay)?;
    if let Some(how) = divergence(run, &twin) {
        return Err(Problem::other_path(how));
    }
    let twin_secrets = secrets_of(&twin_job.script, &twin);
    let pairs = Vec::from_iter(
        secrets
            .iter()
            .filter_map(|own| Some([own, twin_secrets.iter().find(|it| it.name == own.name)?])),
    );
    let values = pairs
        .iter()
        .map(|it| (it[0].name.clone(), it.map(|it| it.value.clone())));
    let values = HashMap::from_iter(values);
    let public = (job.twins.is_strict()).then(|| Public::of(run, &twin, &pairs));
    let comparison = Comparison::new(&twin, &values, public);
    let mut hidden = HiddenBytes::default();
    if job.twins.is_strict() {
        hidden = find_hidden_bytes(job, run, &comparison, spool, replay)?;
        if !hidden.additions.is_empty() {
            // Only the stopped machine can tell who holds these bytes, so a replay makes their rows.
            let mut job = job.clone();
            job.twins.orders.additions = std::mem::take(&mut hidden.additions);
            job.save_machines_in = None;
            *run = play(&job, spool, replay)?;
        }
        let findings = &mut run.outcome.findings;
        note_shared_bytes(findings, &job.script.secrets, &values);
        add_loss(findings, NOISE.into(), hidden.noise_bytes);
    }
    comparison
        .assess_rows(run, spool)
        .map_err(Problem::too_large)?;
    match (hidden.is_cut_short, hidden.has_twin_only) {
        (true, _) => Err(Problem::too_large("it differs in too many places")),
        (_, true) => Err(Problem::other_path("it wrote to other pages")),
        _ => Ok(()),
    }
}

/// The secrets that have been followed by taint.
fn secrets_of(script: &Script, played: &Played) -> Vec<Secret> {
    [&script.secrets[..], &played.outcome.born].concat()
}

fn twin_job(job: &Job, born: &[Secret]) -> Option<Job> {
    let mut twin = job.clone();
    twin.script = twin.twins.script.take()?.of(&job.script)?;
    let replacements = born.iter().map(|secret| Replacement {
        declared: secret.value.clone(),
        twin: make_up_twin(&secret.value, job.seed),
    });
    twin.script.replacements = replacements.collect();
    twin.twins.orders.is_twin = true;
    twin.save_machines_in = None;
    Some(twin)
}

/// The same job, in which each program starts a little later.
fn retimed_job(job: &Job) -> Job {
    let pause = Step {
        action: Action::Sleep(DELAY),
        expect: None,
        timeout: Duration::MAX,
        label: "a pause".into(),
    };
    let mut retimed = job.clone();
    let steps = std::mem::take(&mut retimed.script.steps).into_iter();
    let with_pause = |step: Step| {
        let pause = matches!(step.action, Action::Exec(_)).then(|| pause.clone());
        pause.into_iter().chain([step])
    };
    retimed.script.steps = steps.flat_map(with_pause).collect();
    retimed.save_machines_in = None;
    retimed
}

fn find_hidden_bytes(
    job: &Job,
    run: &Played,
    comparison: &Comparison,
    spool: &mut Spool,
    replay: &mut Replay,
) -> Result<HiddenBytes, Problem> {
    let found = comparison
        .hidden_bytes(run, None, spool)
        .map_err(Problem::too_large)?;
    if !found.may_be_noise {
        return Ok(found);
    }
    let retimed = play(&retimed_job(job), spool, replay)?;
    match divergence(run, &retimed) {
        // Nothing is taken for noise then, which can only fail the check.
        Some(_) => Ok(found),
        None => comparison
            .hidden_bytes(run, Some(&retimed), spool)
            .map_err(Problem::too_large),
    }
}

fn note_shared_bytes(
    findings: &mut Findings,
    secrets: &[Secret],
    values: &HashMap<String, [Vec<u8>; 2]>,
) {
    for Secret { name, decoded, .. } in secrets {
        let Some([own, other]) = values.get(name) else {
            continue;
        };
        let pairs = (0..).zip(own.trim_ascii_end().iter().zip(other));
        let pairs = pairs.filter_map(|(at, pair)| (!decoded.is_harmless(at)).then_some(pair));
        let kind = format!(
            "the twin of {name} shares some of its bytes, so --strict cannot see flows from those"
        );
        add_loss(findings, kind, pairs.filter(|(a, b)| a == b).count() as u64);
    }
}

fn add_loss(findings: &mut Findings, kind: String, count: u64) {
    findings
        .losses
        .extend((count > 0).then_some(Loss { kind, count }));
}
