//! Sends what a play finds to the parent process.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use linger_records::{Direction, Loss, Packet};

use crate::job::{Event, Failure};
use crate::protocol::{self, Report};

/// How many bytes of network traffic one play records.
const MAX_PACKET_BYTES: usize = 256 << 20;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// Counts what could not be modelled, checked or kept.
///
/// The store keeps the text of each kind, and users query it, so that text must not change. It is
/// put into plain words when it is printed, by `queries/src/wording/losses.rs`.
#[derive(Default)]
pub struct Losses(BTreeMap<String, u64>);

impl Losses {
    pub fn add(&mut self, kind: &str, count: u64) {
        if count > 0 {
            *self.0.entry(kind.to_owned()).or_default() += count;
        }
    }

    pub fn extend(&mut self, more: &Self) {
        (more.0.iter()).for_each(|(kind, &count)| self.add(kind, count));
    }
}

pub struct Reporter {
    pipe: File,
    packet_bytes: usize,
    progress_sent_at: Instant,
    pub losses: Losses,
}

impl Reporter {
    /// Takes standard output for itself. Whatever QEMU prints there goes to standard error instead.
    pub fn on_standard_output() -> io::Result<Self> {
        io::stdout().flush()?;
        let pipe = io::stdout().as_fd().try_clone_to_owned()?;
        rustix::stdio::dup2_stdout(io::stderr())?;
        Ok(Self::on(pipe.into()))
    }

    /// Gives another reporter on the same pipe.
    pub fn try_clone(&self) -> io::Result<Self> {
        self.pipe.try_clone().map(Self::on)
    }

    pub fn on(pipe: File) -> Self {
        Self {
            pipe,
            packet_bytes: 0,
            progress_sent_at: Instant::now(),
            losses: Losses::default(),
        }
    }

    pub fn send(&mut self, report: &Report) {
        if protocol::send(&mut self.pipe, report).is_err() {
            // The parent has gone, so nobody wants the results.
            exit(1);
        }
    }

    /// Tells the parent the guest's time, unless that was done a moment ago.
    pub fn progress(&mut self, guest_ns: impl FnOnce() -> u64) {
        if self.progress_sent_at.elapsed() >= PROGRESS_INTERVAL {
            self.progress_sent_at = Instant::now();
            self.send(&Report::Event(Event::GuestTime { ns: guest_ns() }));
        }
    }

    pub fn packet(&mut self, guest_ns: u64, direction: Direction, content: &[u8], tags: &[u8]) {
        if self.packet_bytes > MAX_PACKET_BYTES {
            return self.losses.add("packet past the limit of the record", 1);
        }
        self.packet_bytes += content.len();
        self.send(&Report::Packet(Packet {
            guest_ns,
            direction,
            content: content.to_vec(),
            tainted: tags.iter().map(|&tag| tag != 0).collect(),
        }));
    }

    /// Sends the last report, and ends the process.
    pub fn end(&mut self, failure: Option<Failure>) -> ! {
        let losses = std::mem::take(&mut self.losses).0.into_iter();
        let losses = losses.map(|(kind, count)| Loss { kind, count }).collect();
        self.send(&Report::End { losses, failure });
        exit(0)
    }
}

/// Skips QEMU's exit handlers, which expect its main loop to have stopped the machine.
#[allow(unsafe_code, reason = "std has no way to exit without them")]
pub fn exit(status: i32) -> ! {
    unsafe extern "C" {
        safe fn _exit(status: i32) -> !;
    }
    _exit(status)
}
