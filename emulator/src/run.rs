//! Plays a job once for each secret, each time in a child, and joins what they find.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::process::{Command, Stdio};

use linger_build_cache::Cache;
use linger_records::Findings;
use linger_scenario_format::script::Action;

use crate::Error;
use crate::boot::booted;
use crate::findings::{add_history, join, same_execution, thin_out};
use crate::job::{Event, Failure, Job, Outcome, Tracking};
use crate::protocol::{self, CHILD_ARGUMENT, History, Purpose, Report, Request, Tracked};

const LOG_TAIL_BYTES: u64 = 4096;

pub fn run(job: &Job, cache: &Cache, on_event: &mut dyn FnMut(Event)) -> Result<Outcome, Error> {
    let mut outcome = play_for_each_secret(job, cache, on_event)?;
    for step in &job.script.steps {
        if let Action::Exec(exec) = &step.action {
            thin_out(&mut outcome.findings, &exec.child_snapshot);
        }
    }
    Ok(outcome)
}

fn play_for_each_secret(
    job: &Job,
    cache: &Cache,
    on_event: &mut dyn FnMut(Event),
) -> Result<Outcome, Error> {
    crate::child::check_moments(job)?;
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
    let mut declared = (0..job.script.secrets.len()).map(Tracked::Declared);
    let mut all = play_for(declared.next(), true)?;
    for tracked in declared.chain(all.born.clone().into_iter().map(Tracked::Born)) {
        if all.failure.is_some() {
            break;
        }
        let next = play_for(Some(tracked), false)?;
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

pub(crate) fn play(
    job: &Job,
    purpose: Purpose,
    on_event: &mut dyn FnMut(Event),
) -> Result<Outcome, Error> {
    let mut log = tempfile::tempfile()?;
    let mut child = Command::new(&job.child_program)
        .arg(CHILD_ARGUMENT)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(log.try_clone()?)
        .spawn()?;
    let request = Request {
        job: job.clone(),
        purpose,
    };
    // If this fails the child is dead, and its log says why.
    let _ = protocol::send(&mut child.stdin.take().expect("it is piped"), &request);

    let mut reports = BufReader::new(child.stdout.take().expect("it is piped"));
    let (mut findings, mut history) = (Findings::default(), History::default());
    let (mut born, mut logged) = (Vec::new(), Vec::new());
    while let Ok(report) = protocol::receive(&mut reports) {
        match report {
            Report::Event(event) => on_event(event),
            Report::Packet(packet) => findings.packets.push(packet),
            Report::Born(secret) => born.push(secret),
            Report::Logged(secret) => logged.push(secret),
            Report::Lifetimes(all) => findings.lifetimes = Some(all),
            Report::History(whole) => history = whole,
            Report::Snapshot(snapshot) => {
                on_event(Event::SnapshotTaken {
                    name: snapshot.name.clone(),
                });
                findings.snapshots.push(snapshot);
            }
            Report::End { losses, failure } => {
                child.wait()?;
                findings.losses = losses;
                add_history(&mut findings, history);
                return Ok(Outcome {
                    findings,
                    born,
                    logged,
                    failure,
                });
            }
        }
    }

    drop(reports);
    add_history(&mut findings, history);
    let message = format!("the emulator crashed ({})", child.wait()?);
    let failure = Some(Failure {
        message,
        console: tail(&mut log)?,
    });
    Ok(Outcome {
        findings,
        born,
        logged,
        failure,
    })
}

fn tail(log: &mut File) -> std::io::Result<Vec<u8>> {
    log.seek(SeekFrom::Start(
        log.metadata()?.len().saturating_sub(LOG_TAIL_BYTES),
    ))?;
    let mut text = Vec::new();
    log.read_to_end(&mut text)?;
    Ok(text)
}
