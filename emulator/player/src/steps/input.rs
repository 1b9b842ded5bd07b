//! The `type` and `serial` steps, which send input slowly enough for the guest to keep up.

use std::collections::VecDeque;
use std::time::Duration;

use linger_scenario_format::script::Keystroke;
use linger_taint_engine::offset::Offset;

use super::activity::{Activity, Channels, StepStatus};
use super::wait::Wait;
use crate::clock::after;
use crate::tagging::Tagger;
use crate::{MachineControls, Tagged};

/// This gives about 115200 baud.
const SERIAL_BYTE_GAP: Duration = Duration::from_micros(100);
const SERIAL_RETRY_GAP: Duration = Duration::from_millis(1);
const SCANCODE_GAP: Duration = Duration::from_millis(4);
/// The guest gets this long to handle each keystroke, and the last byte of serial input.
const PAUSE: Duration = Duration::from_millis(26);

const LEFT_CTRL: u16 = 0x1d;
const LEFT_SHIFT: u16 = 0x2a;
const LEFT_ALT: u16 = 0x38;

#[derive(Clone, Copy)]
enum InputEvent {
    Serial {
        byte: u8,
        taint: (u8, Offset),
    },
    Key {
        scancode: u16,
        down: bool,
        taint: (u8, Offset),
    },
    Pause,
}

pub struct PacedInput {
    events: VecDeque<InputEvent>,
    next_ns: u64,
    expect: Option<Wait>,
}

impl PacedInput {
    pub fn serial(text: &Tagged, expect: Option<Wait>) -> Self {
        let bytes = text.bytes.iter().zip(&text.tags).zip(&text.offsets);
        let events = bytes.map(|((&byte, &tag), &offset)| InputEvent::Serial {
            byte,
            taint: (tag, offset),
        });
        Self {
            events: events.chain([InputEvent::Pause]).collect(),
            next_ns: 0,
            expect,
        }
    }

    pub fn keyboard(strokes: &[Keystroke], tagger: Tagger, expect: Option<Wait>) -> Self {
        let mut events = VecDeque::new();
        for stroke in strokes {
            let modifiers = [
                (stroke.ctrl, LEFT_CTRL),
                (stroke.alt, LEFT_ALT),
                (stroke.shift, LEFT_SHIFT),
            ];
            let held = modifiers
                .iter()
                .filter(|(held, _)| *held)
                .map(|&(_, scancode)| (scancode, (0, Offset::UNKNOWN)));
            let taint = stroke.mark.as_ref().and_then(|mark| tagger.mark(mark));
            let keys = held.chain([(stroke.scancode, taint.unwrap_or_default())]);
            let event = |down| {
                move |(scancode, taint)| InputEvent::Key {
                    scancode,
                    down,
                    taint,
                }
            };
            events.extend(keys.clone().map(event(true)));
            events.extend(keys.rev().map(event(false)));
            events.push_back(InputEvent::Pause);
        }
        Self {
            events,
            next_ns: 0,
            expect,
        }
    }

    /// Tries to send the next event, and returns the delay before the next attempt. Returns `None`
    /// when all of the input has been sent.
    fn emit(&mut self, machine: &mut dyn MachineControls) -> Option<Duration> {
        let gap = match *self.events.front()? {
            InputEvent::Serial { byte, taint } => {
                if !machine.receive_serial(byte, taint) {
                    return Some(SERIAL_RETRY_GAP);
                }
                SERIAL_BYTE_GAP
            }
            InputEvent::Key {
                scancode,
                down,
                taint,
            } => {
                machine.key(scancode, down, taint);
                SCANCODE_GAP
            }
            InputEvent::Pause => PAUSE,
        };
        self.events.pop_front();
        Some(gap)
    }
}

impl Activity for PacedInput {
    fn advance(
        &mut self,
        machine: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<StepStatus, String> {
        // Look for the expected text during the input too, as later input may clear the screen.
        let expected = match &mut self.expect {
            Some(wait) => wait.advance(machine, channels)?,
            None => StepStatus::Finished,
        };
        if machine.now_ns() >= self.next_ns {
            let Some(gap) = self.emit(machine) else {
                return Ok(expected);
            };
            self.next_ns = after(machine.now_ns(), gap);
        }
        Ok(StepStatus::Until(self.next_ns))
    }

    fn awaited(&self, channels: &Channels) -> String {
        match &self.expect {
            Some(wait) if self.events.is_empty() => wait.awaited(channels),
            _ => "the guest to accept all of the input".into(),
        }
    }
}
