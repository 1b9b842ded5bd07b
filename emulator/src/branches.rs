//! Lets the plays of one run share their start, and spreads them over the host's cores.
//!
//! No secret enters the guest before it is set up, so up to there all plays are the same, those of a
//! twin too. One child, the *trunk*, goes that far and stops. Each play is then a *branch*: a forked
//! copy of the trunk, with its RAM and its translated code, that has a socket of its own to this process.

use std::collections::VecDeque;
use std::io::{self, BufReader, IoSlice};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use crate::error::Error;
use crate::job::{Event, Job, Outcome};
use crate::play::{Collector, Emulator, play_and_record};
use crate::protocol::{self, Purpose, Report, Request, Tracked};
use crate::twins::evidence::Evidence;

/// A branch that runs ahead of its turn is held up once this many of its reports are waiting.
const MAX_WAITING_REPORTS: usize = 4096;
/// Branches run side by side only as far as their guests' RAM adds up to no more than this.
const MAX_RAM_MIB: usize = 4096;

/// The plays of one run. All its jobs must have the same hardware, seed and mode of tracking.
pub struct Plays {
    /// The folder of the booted machine.
    from: PathBuf,
    sharing: Sharing,
    queue: VecDeque<Ordered>,
}

enum Sharing {
    /// A run's only play gains nothing from a trunk.
    NotYet,
    Wanted,
    Trunk(Box<Trunk>),
    /// Something happened in the set-up that each play has to report for itself.
    Never,
}

struct Ordered {
    tracked: Option<Tracked>,
    is_first: bool,
    reports: Option<Receiver<Report>>,
}

impl Plays {
    pub fn new(from: PathBuf, expects_several: bool) -> Self {
        Self {
            from,
            sharing: match expects_several {
                true => Sharing::Wanted,
                false => Sharing::NotYet,
            },
            queue: VecDeque::new(),
        }
    }

    /// Adds a play to those that [`Self::finish_next`] takes in order.
    pub fn order(&mut self, tracked: Option<Tracked>, is_first: bool) {
        self.queue.push_back(Ordered {
            tracked,
            is_first,
            reports: None,
        });
    }

    /// The secret that the next play follows. Gives `None` if no play is left.
    pub fn next(&self) -> Option<Option<&Tracked>> {
        Some(self.queue.front()?.tracked.as_ref())
    }

    /// Passes on what the next play reports. Those after it may run meanwhile, with the same job.
    pub fn finish_next(
        &mut self,
        job: &Job,
        on_event: &mut dyn FnMut(Event),
        on_evidence: &mut dyn FnMut(Evidence),
    ) -> Result<Outcome, Error> {
        self.sharing = match std::mem::replace(&mut self.sharing, Sharing::Never) {
            Sharing::NotYet => Sharing::Wanted,
            Sharing::Wanted => (Trunk::grow(job, &self.from, on_event)?)
                .map_or(Sharing::Never, |it| Sharing::Trunk(it.into())),
            settled => settled,
        };
        let purpose = |play: &Ordered| Purpose::Play {
            from: self.from.clone(),
            tracked: play.tracked.clone(),
            is_first: play.is_first,
        };
        let Sharing::Trunk(trunk) = &mut self.sharing else {
            let play = self.queue.pop_front().expect("a play was ordered");
            return play_and_record(job, purpose(&play), on_event, on_evidence);
        };
        let running = self.queue.iter_mut().take(side_by_side(job));
        for play in running.filter(|it| it.reports.is_none()) {
            play.reports = Some(trunk.branch(job, purpose(play))?);
        }
        let mut collector = trunk.heard.clone();
        let play = self.queue.pop_front().expect("a play was ordered");
        for report in play.reports.expect("it has just been started") {
            if collector.hear(report, job, on_event, on_evidence) {
                return Ok(collector.finish());
            }
        }
        collector.finish_crashed("the emulator crashed".into(), &mut trunk.emulator.log)
    }
}

fn side_by_side(job: &Job) -> usize {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    (MAX_RAM_MIB / job.hardware.memory_mib as usize).clamp(1, cores)
}

struct Trunk {
    emulator: Emulator,
    /// What it has reported during the set-up, which is a part of every play.
    heard: Collector,
}

impl Trunk {
    /// Gives `None` if the set-up cannot be shared.
    fn grow(job: &Job, from: &Path, on_event: &mut dyn FnMut(Event)) -> io::Result<Option<Self>> {
        let mut trunk = Self {
            emulator: Emulator::start(job, Purpose::Trunk(from.to_owned()))?,
            heard: Collector::default(),
        };
        while let Ok(report) = protocol::receive(&mut trunk.emulator.reports) {
            match report {
                Report::SetUp => return Ok(Some(trunk)),
                report => _ = trunk.heard.hear(report, job, on_event, &mut drop),
            }
        }
        Ok(None)
    }

    fn branch(&self, job: &Job, purpose: Purpose) -> io::Result<Receiver<Report>> {
        let (mut socket, theirs) = UnixStream::pair()?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut control, handed_over) = (SendAncillaryBuffer::new(&mut space), [theirs.as_fd()]);
        control.push(SendAncillaryMessage::ScmRights(&handed_over));
        // If the trunk is dead, the socket just ends, and the log says why.
        let _ = sendmsg(
            &self.emulator.input,
            &[IoSlice::new(&[0])],
            &mut control,
            SendFlags::NOSIGNAL,
        );
        let mut job = job.clone();
        job.hardware.run_disk = Vec::new();
        let (sender, reports) = mpsc::sync_channel(MAX_WAITING_REPORTS);
        thread::spawn(move || {
            let _ = protocol::send(&mut socket, &Request { job, purpose });
            let mut socket = BufReader::new(socket);
            while protocol::receive(&mut socket).is_ok_and(|it| sender.send(it).is_ok()) {}
        });
        Ok(reports)
    }
}

impl Drop for Trunk {
    /// The trunk then ends its branches, and itself.
    fn drop(&mut self) {
        let _ = self.emulator.input.shutdown(Shutdown::Both);
        let _ = self.emulator.process.wait();
    }
}
