//! The user's end of the serial console, in a play that goes on after its script.

use std::collections::VecDeque;
use std::time::Duration;

use linger_taint_engine::offset::Offset;

use crate::clock::{NEVER, after};
use crate::{MachineControls, Said};

/// This gives about 115200 baud.
const BYTE_GAP: Duration = Duration::from_micros(100);

#[derive(Default)]
pub struct Terminal {
    /// What the user has typed, and the guest has yet to take.
    pub typed: VecDeque<u8>,
    pub output: Said,
    /// Why the last step failed, if it did.
    pub failure: Option<String>,
    /// Whether the user wants the running step to end.
    pub is_interrupted: bool,
    next_ns: u64,
}

impl Terminal {
    /// Sends a byte if one is due, and returns when to call this again.
    pub(crate) fn feed(&mut self, machine: &mut dyn MachineControls) -> u64 {
        let Some(&byte) = self.typed.front() else {
            return NEVER;
        };
        if machine.now_ns() >= self.next_ns {
            if machine.receive_serial(byte, (0, Offset::UNKNOWN)) {
                self.typed.pop_front();
            }
            self.next_ns = after(machine.now_ns(), BYTE_GAP);
        }
        self.next_ns
    }
}
