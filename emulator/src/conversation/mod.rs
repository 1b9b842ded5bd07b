//! A play that the parent steers: the child runs the guest only as far as it is told to.
//!
//! Replay is exact, so a guest time names one instruction, in this play and in any other of the job.

mod live;
mod orders;

use std::fs::File;
use std::io::BufReader;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use linger_build_cache::Cache;
use linger_scenario_format::script::Secret;

use crate::boot::booted;
use crate::error::Error;
use crate::job::{Event, Job};
use crate::play::tail;
use crate::protocol::{self, CHILD_ARGUMENT, Purpose, Report, Request, Tracked};
pub use live::{LiveOrder, LivePlay, News};
pub use orders::*;

/// The guest time that each instruction takes.
pub const INSTRUCTION_NS: u64 = 4;

/// The secret that a conversation follows by taint.
pub enum Followed {
    Nothing,
    /// The script's secret with this index.
    InScript(usize),
    /// The secret that the guest will declare under this name.
    Born {
        name: String,
        length: usize,
    },
}

pub struct Conversation {
    child: Child,
    orders: ChildStdin,
    reports: BufReader<ChildStdout>,
    log: File,
}

impl Conversation {
    /// Starts the child, which stands at the end of the boot. The play takes no snapshots.
    pub fn start(job: &Job, cache: &Cache, followed: Followed) -> Result<(Self, Pause), Error> {
        let from = booted(job, cache)?.map_err(|failed| {
            Error::Stopped(failed.failure.map(|it| it.message).unwrap_or_default())
        })?;
        let tracked = match followed {
            Followed::Nothing => None,
            Followed::InScript(index) => Some(Tracked::InScript(index)),
            // Only snapshots need the value.
            Followed::Born { name, length } => {
                Some(Tracked::Born(Secret::new(name, vec![b'?'; length]).into()))
            }
        };
        let job = Job {
            finds_material: false,
            ..job.clone()
        };
        Self::launch(job, Purpose::Converse { from, tracked })
    }

    fn launch(job: Job, purpose: Purpose) -> Result<(Self, Pause), Error> {
        let log = tempfile::tempfile()?;
        let mut child = Command::new(&job.child_program)
            .arg(CHILD_ARGUMENT)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.try_clone()?)
            // Ctrl-C on the terminal is not meant for the emulator.
            .process_group(0)
            .spawn()?;
        let mut conversation = Self {
            orders: child.stdin.take().expect("it is piped"),
            reports: BufReader::new(child.stdout.take().expect("it is piped")),
            child,
            log,
        };
        let request = Request { job, purpose };
        // If this fails the child is dead, and its log says why.
        let _ = protocol::send(&mut conversation.orders, &request);
        match conversation.hear(&mut drop)? {
            Answer::Paused(pause) => Ok((conversation, pause)),
            _ => Err(conversation.crash()),
        }
    }

    /// Gives one order and waits for its answer. Meanwhile `on_event` hears how the play goes on.
    pub fn ask(&mut self, order: &Order, on_event: &mut dyn FnMut(Event)) -> Result<Answer, Error> {
        let _ = protocol::send(&mut self.orders, order);
        match (self.hear(on_event)?, order) {
            (Answer::Returned, Order::Exit) => Ok(Answer::Returned),
            (Answer::Returned, _) => Err(self.crash()),
            // The copy that has found the hit ends at once, and its original says so.
            (hit @ Answer::Hit(_), _) => self.hear(on_event).map(|_| hit),
            (answer, _) => Ok(answer),
        }
    }

    fn hear(&mut self, on_event: &mut dyn FnMut(Event)) -> Result<Answer, Error> {
        loop {
            match protocol::receive(&mut self.reports) {
                Ok(Report::Answer(Answer::Failed(problem))) => return Err(Error::Stopped(problem)),
                Ok(Report::Answer(answer)) => return Ok(answer),
                Ok(Report::Event(event)) => on_event(event),
                Ok(Report::End {
                    failure: Some(failure),
                    ..
                }) => return Err(Error::Stopped(failure.message)),
                Ok(_) => {}
                Err(_) => return Err(self.crash()),
            }
        }
    }

    fn crash(&mut self) -> Error {
        let log = tail(&mut self.log).unwrap_or_default();
        let message = format!("the emulator crashed\n{}", String::from_utf8_lossy(&log));
        Error::Stopped(message.trim_end().to_owned())
    }
}

impl Drop for Conversation {
    /// Each copy of the machine dies with the one that it was made from.
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
