//! The interface between the player and a step that is in progress.

use linger_scenario_format::script::SleepState;
use nix::sys::signal::Signal;

use crate::MachineControls;
use crate::agent::Agent;
use crate::console::Console;
use crate::network::Network;
use crate::tls::Sessions;

/// The player's ends of its channels to the guest.
pub struct Channels {
    pub agent: Agent,
    pub console: Console,
    pub network: Network,
    pub tls: Sessions,
    /// This is set from the start of a `suspend` step until the machine has slept.
    pub awaited_sleep: Option<SleepState>,
}

pub enum StepStatus {
    Finished,
    /// Advance the step again at this guest time, or sooner if the guest sends something.
    Until(u64),
}

/// A step that is in progress.
pub trait Activity: Send {
    fn advance(
        &mut self,
        machine: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<StepStatus, String>;

    /// Lets the step finish when its time is up. Unless it does, the timeout is an error.
    fn finish_at_timeout(
        &mut self,
        _: &mut dyn MachineControls,
        _: &mut Channels,
    ) -> Option<Result<StepStatus, String>> {
        None
    }

    /// Describes what the step is waiting for, to follow the words "timed out waiting for".
    fn awaited(&self, channels: &Channels) -> String;
}

/// Describes an unexpected exit status. Like a shell, the agent reports death by a signal as 128
/// plus the signal's number.
pub fn wrong_status(who: &str, status: i32, expected: i32) -> String {
    let signal = status
        .checked_sub(128)
        .and_then(|it| Signal::try_from(it).ok());
    let hint = signal.map(|it| format!(" ({status} stands for {it})"));
    let hint = hint.unwrap_or_default();
    format!("{who} exited with status {status}, not {expected}{hint}")
}
