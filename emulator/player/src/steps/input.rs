//! Paced input at the keyboard or the serial console.

use std::collections::VecDeque;
use std::time::Duration;

use linger_scenario_format::script::Keystroke;

use super::wait::Wait;
use super::{Activity, Channels, Status};
use crate::clock::after;
use crate::tagging::Tagger;
use crate::{Machine, Tagged};

/// About 115200 baud.
const SERIAL_BYTE_GAP: Duration = Duration::from_micros(100);
const SERIAL_RETRY_GAP: Duration = Duration::from_millis(1);
const SCANCODE_GAP: Duration = Duration::from_millis(4);
/// After each keystroke and the last serial byte, so that the guest has dealt with it.
const PAUSE: Duration = Duration::from_millis(26);

const LEFT_CTRL: u16 = 0x1d;
const LEFT_SHIFT: u16 = 0x2a;
const LEFT_ALT: u16 = 0x38;

#[derive(Clone, Copy)]
enum Signal {
    Serial { byte: u8, tag: u8 },
    Key { scancode: u16, down: bool, tag: u8 },
    Pause,
}

pub struct Input {
    signals: VecDeque<Signal>,
    next_ns: u64,
    expect: Option<Wait>,
}

impl Input {
    pub fn serial(text: &Tagged, expect: Option<Wait>) -> Self {
        let bytes = text.bytes.iter().zip(&text.tags);
        let signals = bytes.map(|(&byte, &tag)| Signal::Serial { byte, tag });
        Self {
            signals: signals.chain([Signal::Pause]).collect(),
            next_ns: 0,
            expect,
        }
    }

    pub fn keyboard(strokes: &[Keystroke], tagger: Tagger, expect: Option<Wait>) -> Self {
        let mut signals = VecDeque::new();
        for stroke in strokes {
            let modifiers = [
                (stroke.ctrl, LEFT_CTRL),
                (stroke.alt, LEFT_ALT),
                (stroke.shift, LEFT_SHIFT),
            ];
            let held = modifiers
                .iter()
                .filter(|(held, _)| *held)
                .map(|&(_, scancode)| (scancode, 0));
            let tag = stroke.mark.as_ref().map_or(0, |mark| tagger.mark(mark));
            let keys = held.chain([(stroke.scancode, tag)]);
            let event = |down| {
                move |(scancode, tag)| Signal::Key {
                    scancode,
                    down,
                    tag,
                }
            };
            signals.extend(keys.clone().map(event(true)));
            signals.extend(keys.rev().map(event(false)));
            signals.push_back(Signal::Pause);
        }
        Self {
            signals,
            next_ns: 0,
            expect,
        }
    }

    /// Tries the next signal, and returns the gap that must follow.
    fn emit(&mut self, machine: &mut dyn Machine) -> Option<Duration> {
        let gap = match *self.signals.front()? {
            Signal::Serial { byte, tag } => {
                if !machine.receive_serial(byte, tag) {
                    return Some(SERIAL_RETRY_GAP);
                }
                SERIAL_BYTE_GAP
            }
            Signal::Key {
                scancode,
                down,
                tag,
            } => {
                machine.key(scancode, down, tag);
                SCANCODE_GAP
            }
            Signal::Pause => PAUSE,
        };
        self.signals.pop_front();
        Some(gap)
    }
}

impl Activity for Input {
    fn advance(
        &mut self,
        machine: &mut dyn Machine,
        channels: &mut Channels,
    ) -> Result<Status, String> {
        // Look while the input lasts too: more of it may wipe the text from the screen.
        let expected = match &mut self.expect {
            Some(wait) => wait.advance(machine, channels)?,
            None => Status::Finished,
        };
        if machine.now_ns() >= self.next_ns {
            let Some(gap) = self.emit(machine) else {
                return Ok(expected);
            };
            self.next_ns = after(machine.now_ns(), gap);
        }
        Ok(Status::Until(self.next_ns))
    }

    fn awaited(&self, channels: &Channels) -> String {
        match &self.expect {
            Some(wait) if self.signals.is_empty() => wait.awaited(channels),
            _ => "the guest to take all of the input".into(),
        }
    }
}
