//! Reads the user's keys, with the terminal in raw mode for as long as this lasts.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::termios::{self, OutputFlags, SetArg, Termios};

use crate::failure::{Failure, Result};

/// Input is not read ahead by more than this.
const MAX_PENDING_BYTES: usize = 1 << 20;

pub struct Keyboard {
    /// The keys that have been read and not yet used.
    pub pending: VecDeque<u8>,
    pub is_at_end: bool,
    /// The terminal's own settings, unless the input is a pipe or a file.
    saved: Option<Termios>,
    /// These signals are read from here, so that none ends linger while the terminal is raw.
    signals: SignalFd,
}

fn failure(cause: nix::Error) -> Failure {
    Failure::no_verdict(format!("cannot use the terminal: {cause}"))
}

fn ending_signals() -> SigSet {
    SigSet::from_iter([
        Signal::SIGHUP,
        Signal::SIGINT,
        Signal::SIGQUIT,
        Signal::SIGTERM,
    ])
}

impl Keyboard {
    pub fn open() -> Result<Self> {
        let input = io::stdin();
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        let keyboard = Self {
            pending: VecDeque::new(),
            is_at_end: false,
            saved: input
                .is_terminal()
                .then(|| termios::tcgetattr(&input))
                .transpose()
                .map_err(failure)?,
            signals: SignalFd::with_flags(&ending_signals(), flags).map_err(failure)?,
        };
        if keyboard.is_terminal() {
            ending_signals().thread_block().map_err(failure)?;
        }
        keyboard.make_raw(false)?;
        Ok(keyboard)
    }

    pub fn is_terminal(&self) -> bool {
        self.saved.is_some()
    }

    /// linger's own messages need `adds_returns`, which puts a carriage return before each line feed.
    pub fn make_raw(&self, adds_returns: bool) -> Result {
        let Some(mut settings) = self.saved.clone() else {
            return Ok(());
        };
        termios::cfmakeraw(&mut settings);
        (settings.output_flags).set(OutputFlags::OPOST | OutputFlags::ONLCR, adds_returns);
        termios::tcsetattr(io::stdin(), SetArg::TCSANOW, &settings).map_err(failure)
    }

    /// Reads what has been typed, and waits up to `patience` for it. Fails if a signal has come.
    pub fn read(&mut self, patience: Duration) -> Result {
        let input = io::stdin();
        let wants_keys = !self.is_at_end && self.pending.len() < MAX_PENDING_BYTES;
        let mut files =
            [self.signals.as_fd(), input.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
        let patience = if self.is_at_end {
            Duration::ZERO
        } else {
            patience
        };
        let timeout = PollTimeout::try_from(patience).unwrap_or(PollTimeout::MAX);
        let _ = poll(&mut files[..1 + usize::from(wants_keys)], timeout);
        if files[1].any() == Some(true) {
            let mut keys = [0; 4096];
            let count = nix::unistd::read(&input, &mut keys).unwrap_or(0);
            self.pending.extend(&keys[..count]);
            self.is_at_end = count == 0;
        }
        match self.signals.read_signal() {
            Ok(Some(_)) => Err(Failure::no_verdict("the shell was ended by a signal")),
            _ => Ok(()),
        }
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        if let Some(saved) = &self.saved {
            let _ = termios::tcsetattr(io::stdin(), SetArg::TCSANOW, saved);
            let _ = ending_signals().thread_unblock();
        }
    }
}
