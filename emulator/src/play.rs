//! Starts one child process, and collects what it reports.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStdout, Command, Stdio};

use linger_records::{PlayedStep, Snapshot};
use linger_scenario_format::script::Action;

use crate::error::Error;
use crate::findings::add_history;
use crate::job::{Event, Failure, Job, Outcome};
use crate::protocol::{self, CHILD_ARGUMENT, History, Purpose, Report, Request};
use crate::twins::evidence::Evidence;

/// How much of QEMU's log is shown if the child crashes.
const LOG_TAIL_BYTES: u64 = 4096;

pub fn play(
    job: &Job,
    purpose: Purpose,
    on_event: &mut dyn FnMut(Event),
) -> Result<Outcome, Error> {
    play_and_record(job, purpose, on_event, &mut drop)
}

/// Like [`play`], but also passes on what the child records for a comparison with a twin.
pub fn play_and_record(
    job: &Job,
    purpose: Purpose,
    on_event: &mut dyn FnMut(Event),
    on_evidence: &mut dyn FnMut(Evidence),
) -> Result<Outcome, Error> {
    let mut emulator = Emulator::start(job, purpose)?;
    let mut collector = Collector::default();
    while let Ok(report) = protocol::receive(&mut emulator.reports) {
        if collector.hear(report, job, on_event, on_evidence) {
            emulator.process.wait()?;
            return Ok(collector.finish());
        }
    }

    drop(emulator.reports);
    let message = format!("the emulator crashed ({})", emulator.process.wait()?);
    collector.finish_crashed(message, &mut emulator.log)
}

/// A child that has been sent its request.
pub struct Emulator {
    pub process: Child,
    /// The other end of the child's standard input.
    pub input: UnixStream,
    pub reports: BufReader<ChildStdout>,
    pub log: File,
}

impl Emulator {
    pub fn start(job: &Job, purpose: Purpose) -> io::Result<Self> {
        let log = tempfile::tempfile()?;
        let (mut input, theirs) = UnixStream::pair()?;
        let mut command = Command::new(&job.child_program);
        // The result of that check is cached for all runs.
        if let Purpose::CheckReading(_) = purpose {
            command.env_remove(protocol::BREAK_RULE_VARIABLE);
        }
        let mut process = command
            .arg(CHILD_ARGUMENT)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .stderr(log.try_clone()?)
            .spawn()?;
        // The command holds the child's end open, which would hide the child's death.
        drop(command);
        let request = Request {
            job: job.clone(),
            purpose,
        };
        // If this fails the child is dead, and its log says why.
        let _ = protocol::send(&mut input, &request);
        Ok(Self {
            reports: BufReader::new(process.stdout.take().expect("it is piped")),
            process,
            input,
            log,
        })
    }
}

/// Gathers a child's reports into an outcome.
#[derive(Clone, Default)]
pub struct Collector {
    pub outcome: Outcome,
    history: History,
}

impl Collector {
    /// Tells whether this was the play's last report.
    pub fn hear(
        &mut self,
        report: Report,
        job: &Job,
        on_event: &mut dyn FnMut(Event),
        on_evidence: &mut dyn FnMut(Evidence),
    ) -> bool {
        let outcome = &mut self.outcome;
        let findings = &mut outcome.findings;
        match report {
            Report::Event(event) => on_event(event),
            Report::StepBegan(started_ns) => findings.steps.push(PlayedStep {
                started_ns,
                ..PlayedStep::default()
            }),
            Report::StepEnded {
                ns,
                exit_status,
                has_succeeded,
            } => {
                if let Some(step) = findings.steps.last_mut() {
                    (step.ended_ns, step.exit_status) = (Some(ns), exit_status);
                    step.has_succeeded = has_succeeded;
                }
            }
            Report::Packet(packet) => findings.packets.push(packet),
            Report::Born(secret) => {
                on_event(Event::SecretDeclared);
                outcome.born.push(secret);
            }
            Report::Logged(secret, log) => {
                outcome.logged.push(secret);
                outcome.key_findings.logs.push(log);
            }
            Report::Lifetimes(all) => findings.lifetimes = Some(all),
            Report::Twins(evidence) => on_evidence(evidence),
            Report::KernelLacks(names) => outcome.kernel_lacks.extend(names),
            Report::Answer(_) | Report::SetUp => unreachable!("no play sends this"),
            Report::History(whole) => self.history = whole,
            Report::Snapshot(snapshot) => {
                if !is_dropped(&snapshot, job) {
                    let name = snapshot.name.clone();
                    on_event(Event::SnapshotTaken { name });
                }
                findings.snapshots.push(snapshot);
            }
            Report::End { losses, failure } => {
                (findings.losses, outcome.failure) = (losses, failure);
                return true;
            }
        }
        false
    }

    pub fn finish(mut self) -> Outcome {
        add_history(&mut self.outcome, self.history);
        self.outcome
    }

    /// Ends a play whose reports have stopped short. `log` is the emulator's standard error.
    pub fn finish_crashed(self, message: String, log: &mut File) -> Result<Outcome, Error> {
        let console = tail(log)?;
        Ok(Outcome {
            failure: Some(Failure { message, console }),
            ..self.finish()
        })
    }
}

/// Every process of a program gets a snapshot, which is worth a mention only if it has rows.
fn is_dropped(snapshot: &Snapshot, job: &Job) -> bool {
    let mut actions = job.script.steps.iter().map(|step| &step.action);
    snapshot.rows.is_empty()
        && actions
            .any(|it| matches!(it, Action::Exec(exec) if exec.snapshots_of_one_process().contains(&&snapshot.name)))
}

pub fn tail(log: &mut File) -> io::Result<Vec<u8>> {
    log.seek(SeekFrom::Start(
        log.metadata()?.len().saturating_sub(LOG_TAIL_BYTES),
    ))?;
    let mut text = Vec::new();
    log.read_to_end(&mut text)?;
    Ok(text)
}
