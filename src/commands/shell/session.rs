//! Passes keys and output between the user and the guest, a slice of guest time at a time.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use linger_scenario_format::script::Action;

use super::guest::Guest;
use super::keyboard::Keyboard;
use super::prompt::{self, CTRL_C, CTRL_D, ESCAPE_KEY, Request};
use super::screen::{Screen, ShellState};
use crate::failure::{Failure, Result};
use crate::output::{escape_controls, note, print};

const SLICE: Duration = Duration::from_millis(10);
/// A slice in which the guest ran fewer instructions than this, a tenth of its speed, was quiet.
const QUIET_INSTRUCTIONS: u64 = 250_000;
/// With piped input, a program that has been quiet for this long is taken to wait for its next line.
const WAITS_FOR_INPUT: Duration = Duration::from_secs(2);
/// After the last line of piped input, a program that stays quiet for this long is given up on.
const WAITS_FOR_EVER: Duration = Duration::from_secs(120);
const START_SCRIPT: &str = include_str!("start.sh");

struct Session<'a> {
    guest: Guest<'a>,
    keyboard: Keyboard,
    screen: Screen,
    /// The terminal's rows and columns, as the guest knows them.
    size: (u16, u16),
    /// How long the guest has been quiet.
    quiet: Duration,
    /// Whether a program has been sent the end of the piped input since the last prompt.
    has_sent_end: bool,
}

pub fn run(guest: Guest) -> Result {
    let mut session = Session {
        guest,
        keyboard: Keyboard::open()?,
        screen: Screen::new(io::stdout().is_terminal()),
        size: terminal_size(),
        quiet: Duration::ZERO,
        has_sent_end: false,
    };
    let ended = session.attend();
    print(session.screen.reset())?;
    ended
}

fn terminal_size() -> (u16, u16) {
    console::Term::stdout().size_checked().unwrap_or((24, 200))
}

impl Session<'_> {
    fn attend(&mut self) -> Result {
        self.finish_steps()?;
        self.start_shell()?;
        let mut next_slice = Instant::now();
        while !self.screen.shell().has_ended {
            let keys = match self.keyboard.is_terminal() {
                true => self.typed_keys(next_slice.saturating_duration_since(Instant::now()))?,
                false => self.piped_keys()?,
            };
            next_slice = Instant::now() + SLICE;
            match keys.as_deref() {
                None => break,
                Some([ESCAPE_KEY]) if !self.obey_prompt()? => break,
                Some([ESCAPE_KEY]) => {}
                Some(keys) => drop(self.advance(keys)?),
            }
        }
        Ok(())
    }

    /// Takes the pending keys up to Ctrl-] or the end of a line. Ctrl-] comes by itself.
    fn take_keys(&mut self) -> Vec<u8> {
        let pending = &mut self.keyboard.pending;
        let end = match pending
            .iter()
            .position(|it| [ESCAPE_KEY, b'\n'].contains(it))
        {
            Some(at @ 1..) if pending[at] == ESCAPE_KEY => at,
            Some(at) => at + 1,
            None => pending.len(),
        };
        pending.drain(..end).collect()
    }

    /// Waits until the slice is due, so that the guest's clock keeps to the user's.
    fn typed_keys(&mut self, until_due: Duration) -> Result<Option<Vec<u8>>> {
        self.keyboard.read(until_due)?;
        if self.size != terminal_size() {
            self.size = terminal_size();
            let (rows, columns) = self.size;
            self.play(&format!(
                "{{ run = 'stty -F /dev/ttyS0 rows {rows} cols {columns}' }}"
            ))?;
        }
        Ok((!self.keyboard.is_at_end).then(|| self.take_keys()))
    }

    /// Gives the next line once the guest is ready for it, and Ctrl-D after the last.
    fn piped_keys(&mut self) -> Result<Option<Vec<u8>>> {
        let is_at_prompt = self.screen.shell().is_at_prompt;
        // The shell sets the terminal up only after it has announced its prompt.
        if self.quiet
            < if is_at_prompt {
                3 * SLICE
            } else {
                WAITS_FOR_INPUT
            }
        {
            return Ok(Some(Vec::new()));
        }
        if self.keyboard.pending.is_empty() {
            self.keyboard.read(Duration::MAX)?;
        }
        let mut keys = self.take_keys();
        if keys == [ESCAPE_KEY] {
            return Ok(Some(keys));
        }
        if keys.is_empty() && self.keyboard.is_at_end {
            if is_at_prompt || self.quiet >= WAITS_FOR_EVER {
                return Ok(None);
            }
            keys.extend((!std::mem::replace(&mut self.has_sent_end, true)).then_some(CTRL_D));
        } else if self.keyboard.pending.is_empty() && keys.last() != Some(&b'\n') {
            // A last line need not end in a line feed.
            self.keyboard.read(Duration::MAX)?;
            keys.extend(self.keyboard.is_at_end.then_some(b'\n'));
        }
        self.screen.shell().is_at_prompt &= keys.last() != Some(&b'\n');
        Ok(Some(keys))
    }

    /// Runs one slice, and tells whether a step is still going on.
    fn advance(&mut self, keys: &[u8]) -> Result<bool> {
        let before = self.guest.instructions();
        let (news, written) = self.guest.advance(keys, SLICE.as_nanos() as u64)?;
        let is_busy = self.guest.instructions() - before >= QUIET_INSTRUCTIONS;
        let is_quiet = !is_busy && !news.is_typing && !news.is_in_step && news.bytes.is_empty();
        self.quiet = if is_quiet {
            self.quiet + SLICE
        } else {
            Duration::ZERO
        };
        print(self.screen.filter(if self.guest.arguments.reveal {
            &news.bytes
        } else {
            &news.masked
        }))?;

        let written = self.guest.hide(&written);
        for line in String::from_utf8_lossy(&written).lines() {
            self.as_linger(|_| print(escape_controls(&line.replace('\t', "    ")) + "\n"))?;
        }
        if let Some(failure) = news.failure {
            self.as_linger(|_| Err(Failure::no_verdict(failure)))?;
        }
        match self.guest.ending() {
            Some(reason) => Err(Failure::no_verdict(String::from_utf8_lossy(
                &self.guest.hide(reason.as_bytes()),
            ))),
            None => Ok(news.is_in_step),
        }
    }

    /// Does work that prints as linger does elsewhere. Its failure is shown, and ends nothing.
    fn as_linger(&mut self, work: impl FnOnce(&mut Guest) -> Result) -> Result {
        self.keyboard.make_raw(true)?;
        if let Err(Failure { message, .. }) = work(&mut self.guest) {
            note(&format!(
                "error: {}",
                String::from_utf8_lossy(&self.guest.hide(message.as_bytes()))
            ));
        }
        self.keyboard.make_raw(false)
    }

    /// Steps run as fast as they can. Keys wait for them, apart from Ctrl-C.
    fn finish_steps(&mut self) -> Result {
        while self.advance(&[])? {
            if self.keyboard.is_terminal() {
                self.keyboard.read(Duration::ZERO)?;
                if let Some(at) = self.keyboard.pending.iter().position(|&it| it == CTRL_C) {
                    self.keyboard.pending.drain(..=at);
                    self.guest.interrupt()?;
                }
            }
        }
        Ok(())
    }

    fn start_shell(&mut self) -> Result {
        let (rows, columns) = self.size;
        let terminal = if io::stdout().is_terminal() {
            "xterm"
        } else {
            "dumb"
        };
        let script = format!("TERM={terminal} SIZE='rows {rows} cols {columns}'\n{START_SCRIPT}");
        let mut step = self
            .guest
            .read_step(&format!("{{ run = {} }}", prompt::quoted(&script)))?;
        step.label = "start the shell".into();
        *self.screen.shell() = ShellState::default();
        self.guest.append(step)?;
        self.finish_steps()?;
        while !self.screen.shell().has_started {
            self.advance(&[])?;
            if self.quiet >= WAITS_FOR_INPUT {
                return Err(Failure::no_verdict(
                    "the guest could not start a shell on its serial console",
                ));
            }
        }
        Ok(())
    }

    fn play(&mut self, table: &str) -> Result {
        let step = match self.guest.read_step(table) {
            Ok(step) => step,
            Err(mistake) => return self.as_linger(|_| Err(mistake)),
        };
        let reboots = matches!(step.action, Action::WarmReboot | Action::Kexec);
        if let Action::Serial(text) = &step.action {
            self.screen.shell().is_at_prompt &= !text.bytes.contains(&b'\n');
        }
        self.guest.append(step)?;
        self.finish_steps()?;
        if reboots { self.start_shell() } else { Ok(()) }
    }

    /// Tells whether the session goes on.
    fn obey_prompt(&mut self) -> Result<bool> {
        self.keyboard.make_raw(true)?;
        let request = prompt::read(&mut self.keyboard, &|text| self.guest.hide(text))?;
        self.keyboard.make_raw(false)?;
        match request {
            Request::Quit => return Ok(false),
            Request::Nothing => {}
            Request::Help => self.as_linger(|_| print(format!("{}\n", prompt::HELP)))?,
            Request::Where => self.as_linger(|guest| guest.show_where())?,
            Request::Step(table) => self.play(&table)?,
        }
        Ok(true)
    }
}
