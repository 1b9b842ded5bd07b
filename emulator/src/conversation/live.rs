//! A play that goes on after its script, with the user at its serial console.

use linger_build_cache::Cache;
use linger_records::Loss;
use linger_scenario_format::script::Step;
use serde::{Deserialize, Serialize};

use super::{Answer, Conversation, Order, Pause};
use crate::boot::booted;
use crate::error::Error;
use crate::findings::keep_output;
use crate::job::{Event, Job, Outcome, Tracking};
use crate::play::Collector;
use crate::protocol::{self, Purpose, Report, Tracked};
use crate::reading::{add_lacks, unreadable_parts};

#[derive(Serialize, Deserialize)]
pub enum LiveOrder {
    /// Types these bytes on the serial console. The answer is the [`News`].
    Type(Vec<u8>),
    Append(Box<Step>),
    /// Makes the running step fail.
    Interrupt,
    /// Takes a snapshot of this name, and ends the play with all its reports.
    Conclude(String),
}

/// What has happened since the last news.
#[derive(Default, Serialize, Deserialize)]
pub struct News {
    /// The serial console's output, and the same with `*` for each tainted byte.
    pub bytes: Vec<u8>,
    pub masked: Vec<u8>,
    /// Whether a step has yet to end.
    pub is_in_step: bool,
    /// Whether the guest has yet to take some of what was typed.
    pub is_typing: bool,
    /// Why a step has failed. The steps after it are dropped.
    pub failure: Option<String>,
}

pub struct LivePlay {
    conversation: Conversation,
    collector: Collector,
    job: Job,
    unreadable: Vec<Loss>,
    /// Where the machine stands.
    pub pause: Pause,
}

impl LivePlay {
    /// Starts the job, and follows the script's secret with the index `followed`.
    pub fn start(job: &Job, cache: &Cache, followed: Option<usize>) -> Result<Self, Error> {
        let from = booted(job, cache)?.map_err(|failed| {
            Error::Stopped(failed.failure.map(|it| it.message).unwrap_or_default())
        })?;
        let is_tracking = job.tracking != Tracking::Off;
        let unreadable = is_tracking
            .then(|| unreadable_parts(job, &from, cache))
            .transpose()?;
        let tracked = followed.filter(|_| is_tracking).map(Tracked::InScript);
        let (conversation, pause) =
            Conversation::launch(job.clone(), Purpose::Live { from, tracked })?;
        Ok(Self {
            conversation,
            collector: Collector::default(),
            job: job.clone(),
            unreadable: unreadable.into_iter().flatten().collect(),
            pause,
        })
    }

    /// Types `keys`, and lets the guest run for this long.
    pub fn advance(
        &mut self,
        keys: &[u8],
        ns: u64,
        on_event: &mut dyn FnMut(Event),
    ) -> Result<News, Error> {
        if let Answer::Paused(pause) = self.ask(&Order::Advance(self.pause.ns + ns), on_event)? {
            self.pause = pause;
        }
        match self.ask(&Order::Live(LiveOrder::Type(keys.into())), on_event)? {
            Answer::News(news) => Ok(news),
            _ => Err(self.conversation.crash()),
        }
    }

    pub fn append(&mut self, step: Step) -> Result<(), Error> {
        (self.ask(&Order::Live(LiveOrder::Append(step.into())), &mut drop)).map(drop)
    }

    pub fn interrupt(&mut self) -> Result<(), Error> {
        (self.ask(&Order::Live(LiveOrder::Interrupt), &mut drop)).map(drop)
    }

    /// How many steps have begun.
    pub fn step_count(&self) -> usize {
        self.collector.outcome.findings.steps.len()
    }

    /// Gives what a run would have found, had it ended here with the snapshot `name`. A copy of the
    /// machine does the work, so the play can go on.
    pub fn conclude(&mut self, name: &str) -> Result<Outcome, Error> {
        self.ask(&Order::Fork, &mut drop)?;
        let mut collector = self.collector.clone();
        let conversation = &mut self.conversation;
        let _ = protocol::send(
            &mut conversation.orders,
            &Order::Live(LiveOrder::Conclude(name.into())),
        );
        let mut has_ended = false;
        loop {
            match protocol::receive(&mut conversation.reports) {
                Ok(Report::Answer(Answer::Returned)) if has_ended => break,
                Ok(Report::Answer(_)) | Err(_) => return Err(conversation.crash()),
                Ok(report) => has_ended = collector.hear(report, &self.job, &mut drop, &mut drop),
            }
        }
        let mut outcome = collector.finish();
        outcome
            .findings
            .losses
            .extend(self.unreadable.iter().cloned());
        add_lacks(&mut outcome.findings.losses, &outcome.kernel_lacks);
        Ok(outcome)
    }

    fn ask(&mut self, order: &Order, on_event: &mut dyn FnMut(Event)) -> Result<Answer, Error> {
        let _ = protocol::send(&mut self.conversation.orders, order);
        loop {
            match protocol::receive(&mut self.conversation.reports) {
                Ok(Report::Answer(Answer::Failed(problem))) => return Err(Error::Stopped(problem)),
                Ok(Report::Answer(answer)) => return Ok(answer),
                Ok(Report::End {
                    failure: Some(failure),
                    ..
                }) => return Err(Error::Stopped(failure.message)),
                Ok(report) => {
                    if let Report::Event(event) = &report {
                        keep_output(&mut self.collector.outcome.findings, event);
                    }
                    self.collector.hear(report, &self.job, on_event, &mut drop);
                }
                Err(_) => return Err(self.conversation.crash()),
            }
        }
    }
}
