//! What happened in each step of a script.

use serde::{Deserialize, Serialize};

/// A step that has begun. The steps of a run are in the script's order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlayedStep {
    pub started_ns: u64,
    /// This is `None` if the emulator crashed during the step.
    pub ended_ns: Option<u64>,
    /// The exit status of the step's command or program, if it has one and that has exited.
    pub exit_status: Option<i32>,
    pub has_succeeded: bool,
    /// In this and in `kernel_log`, each tainted byte is `*`.
    pub output: Vec<u8>,
    pub kernel_log: Vec<u8>,
}
