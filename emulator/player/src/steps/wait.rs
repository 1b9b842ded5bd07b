//! The `wait` and `sleep` steps, which let the guest run until a text appears or a time has passed.

use std::time::Duration;

use super::activity::{Activity, Channels, StepStatus};
use crate::MachineControls;
use crate::clock::after;
use crate::console::screen_shows;
use crate::output::quoted;

const SCREEN_POLL_INTERVAL: Duration = Duration::from_millis(5);

pub struct Wait {
    text: Vec<u8>,
    next_poll_ns: u64,
    drawn: bool,
}

impl Wait {
    pub fn new(text: &[u8]) -> Self {
        Self {
            text: text.to_vec(),
            next_poll_ns: 0,
            drawn: false,
        }
    }
}

impl Activity for Wait {
    fn advance(
        &mut self,
        machine: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<StepStatus, String> {
        if !self.drawn && machine.now_ns() >= self.next_poll_ns {
            self.drawn = screen_shows(&machine.drawn_cells(), &self.text);
            self.next_poll_ns = after(machine.now_ns(), SCREEN_POLL_INTERVAL);
        }
        Ok(if self.drawn || channels.console.has_shown(&self.text) {
            StepStatus::Finished
        } else {
            StepStatus::Until(self.next_poll_ns)
        })
    }

    fn awaited(&self, _: &Channels) -> String {
        format!("{} on the screen or the serial console", quoted(&self.text))
    }
}

pub struct Sleep {
    pub end_ns: u64,
}

impl Activity for Sleep {
    fn advance(
        &mut self,
        machine: &mut dyn MachineControls,
        _: &mut Channels,
    ) -> Result<StepStatus, String> {
        Ok(if machine.now_ns() >= self.end_ns {
            StepStatus::Finished
        } else {
            StepStatus::Until(self.end_ns)
        })
    }

    fn awaited(&self, _: &Channels) -> String {
        "the sleep to end".into()
    }
}
