//! The `monitor` commands.

use linger_emulator::conversation::{Order, Taint};

use super::history::History;
use crate::Result;
use crate::moves::Inferior;
use crate::replay::ask;

const HELP: &str = include_str!("help.txt");
const DEFAULT_LENGTH: u64 = 32;
const MAX_LENGTH: u64 = 1 << 20;

pub struct Monitor {
    history: History,
    /// The copy that the commands refer to, as an index in the history.
    current: usize,
}

#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub has_moved: bool,
    pub wants_kernel: bool,
}

fn say(text: impl Into<String>) -> Reply {
    Reply {
        text: text.into() + "\n",
        ..Reply::default()
    }
}

impl Monitor {
    pub fn new(history: History) -> Self {
        Self {
            history,
            current: 0,
        }
    }

    pub fn obey(&mut self, command: &str, inferior: &mut Inferior) -> Result<Reply> {
        let copy = self.history.copies[self.current].clone();
        Ok(match Vec::from_iter(command.split_whitespace())[..] {
            ["symbols"] => Reply::default(),
            ["kernel"] => Reply {
                wants_kernel: true,
                ..Reply::default()
            },
            ["tags", place] => say(self.tags(place, None, inferior)?),
            ["tags", place, length] => say(self.tags(place, Some(length), inferior)?),
            ["copy"] => self.select(self.current, inferior)?,
            ["parent"] if self.current + 1 < self.history.copies.len() => {
                self.select(self.current + 1, inferior)?
            }
            ["parent"] => say(format!("No copy before {} was recorded.", copy.event)),
            ["child"] if self.current > 0 => self.select(self.current - 1, inferior)?,
            ["child"] => say("This is the copy that the session began with."),
            ["overwrite"] => match copy.overwritten_ns {
                Some(ns) => go(
                    ns,
                    &format!("the overwrite that follows {}", copy.event),
                    inferior,
                )?,
                None => say(
                    "This copy was never overwritten: some of it was left at the end of the run.",
                ),
            },
            ["time"] => say(format!("{} ns", inferior.replay.now.ns)),
            ["time", ns] if let Some(ns) = number(ns) => go(ns, "an instruction", inferior)?,
            [] | ["help"] => say(HELP.trim_end()),
            _ => say(format!(
                "That is not a command of linger's. These are:\n{}",
                HELP.trim_end()
            )),
        })
    }

    fn select(&mut self, index: usize, inferior: &mut Inferior) -> Result<Reply> {
        self.current = index;
        let copy = &self.history.copies[index];
        go(copy.ns, &copy.event, inferior)
    }

    fn tags(&self, place: &str, length: Option<&str>, inferior: &mut Inferior) -> Result<String> {
        let Some(secret) = &self.history.secret else {
            return Ok(
                "This replay follows no secret, because a watched value has no taint.".into(),
            );
        };
        let Some(start) = number(place) else {
            return register_tags(place.trim_start_matches('$'), secret, inferior);
        };
        let length = length.map_or(Some(DEFAULT_LENGTH), number);
        let Some(length) = length.filter(|it| (1..=MAX_LENGTH).contains(it)) else {
            return Ok(format!("LENGTH must be a number from 1 to {MAX_LENGTH}."));
        };
        let extent = start..start.saturating_add(length);
        let tags = inferior
            .replay
            .read(inferior.pid, extent.clone(), true)?
            .tags;
        let mut lines = describe(&tags, secret, |at| format!("{:#x}", start + at as u64));
        let end = start + tags.len() as u64;
        lines.extend((tags.len() < length as usize).then(|| format!("{end:#x}: cannot be read")));
        Ok(lines.join("\n"))
    }
}

fn go(ns: u64, event: &str, inferior: &mut Inferior) -> Result<Reply> {
    inferior.go_to(ns)?;
    Ok(Reply {
        has_moved: true,
        ..say(announcement(event, inferior))
    })
}

/// Says where the machine has stopped.
pub fn announcement(event: &str, inferior: &Inferior) -> String {
    let now = &inferior.replay.now;
    let task = (now.thread.as_ref()).map(|it| format!(", with process {} on the CPU", it.pid));
    format!(
        "Stopped before {event}, at {} ns{}.",
        now.ns,
        task.unwrap_or_default()
    )
}

fn register_tags(name: &str, secret: &str, inferior: &mut Inferior) -> Result<String> {
    if inferior.replay.running_tid() != Some(inferior.tid) {
        return Ok(
            "The thread is not on the CPU, so its registers lie in the kernel's memory.".into(),
        );
    }
    let (whole, size) = match name.split_at_checked(1) {
        Some(("x", rest)) => (format!("y{rest}"), 16),
        Some(("e", rest)) => (format!("r{rest}"), 4),
        _ => (name.to_owned(), usize::MAX),
    };
    let Some(register) = ask!(inferior.replay, Order::TaggedRegister(whole), Memory) else {
        return Ok(format!(
            "`{name}` is neither an address nor a register with tags; for a variable, use `tags {name}`."
        ));
    };
    let tags = &register.tags[..size.min(register.tags.len())];
    Ok(describe(tags, secret, |at| format!("{name}+{at}")).join("\n"))
}

/// Gives one line for each run of bytes that belong together.
fn describe(tags: &[Taint], secret: &str, place: impl Fn(usize) -> String) -> Vec<String> {
    let runs = tags.chunk_by(|&a, &b| match (a, b) {
        (Taint::Position(a), Taint::Position(b)) => b == a + 1,
        (Taint::Modulo { position: a, .. }, Taint::Modulo { position: b, .. }) => b == a + 1,
        _ => a == b,
    });
    let mut at = 0;
    Vec::from_iter(runs.map(|run| {
        let positions = |first: usize| match run.len() {
            1 => format!("byte {first} of `{secret}`"),
            count => format!("bytes {first}-{} of `{secret}`", first + count - 1),
        };
        let meaning = match run[0] {
            Taint::Clean => "clean".to_owned(),
            Taint::Mixed => format!("mixed from several bytes of `{secret}`"),
            Taint::Position(first) => positions(first),
            Taint::Modulo { position, period } => {
                format!("{}, modulo {period}", positions(position))
            }
        };
        at += run.len();
        let unit = if run.len() == 1 { "byte" } else { "bytes" };
        format!("{}, {} {unit}: {meaning}", place(at - run.len()), run.len())
    }))
}

fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_positions_make_one_line() {
        use Taint::{Clean, Mixed, Position};
        let modulo = Taint::Modulo {
            position: 3,
            period: 70,
        };
        let tags = [
            Clean,
            Clean,
            Position(4),
            Position(5),
            Position(5),
            Mixed,
            modulo,
        ];
        assert_eq!(
            describe(&tags, "pw", |at| at.to_string()),
            [
                "0, 2 bytes: clean",
                "2, 2 bytes: bytes 4-5 of `pw`",
                "4, 1 byte: byte 5 of `pw`",
                "5, 1 byte: mixed from several bytes of `pw`",
                "6, 1 byte: byte 3 of `pw`, modulo 70",
            ]
        );
    }
}
