//! The interface through which the player acts on a machine.
//!
//! The emulator implements it with QEMU, and the tests implement it with a mock.

use linger_scenario_format::script::{Exec, Moment, SleepState};
use linger_taint_engine::offset::Offset;

use crate::{Said, SessionKey};

/// Bytes, each with its taint tag and its offset in the secret.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tagged {
    pub bytes: Vec<u8>,
    pub tags: Vec<u8>,
    pub offsets: Vec<Offset>,
}

/// A chunk of output from the program of an `exec` step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Written {
    /// True if the program wrote it to standard error.
    pub is_error: bool,
    pub bytes: Vec<u8>,
    /// A copy of `bytes` with `*` for each tainted byte.
    pub masked: Vec<u8>,
}

/// A paused machine. No guest time passes while the player runs.
pub trait MachineControls {
    /// Returns the guest's time.
    fn now_ns(&self) -> u64;

    fn step_begins(&mut self, index: usize);

    /// Passes on what the step has written since the last call, which may be nothing.
    fn step_wrote(&mut self, output: Said);

    /// `exit_status` is that of the step's command or program, if it has exited.
    fn step_ends(&mut self, exit_status: Option<i32>, has_succeeded: bool);

    /// Gives the network card a frame. Returns false if the card is stopped or its ring is full, in
    /// which case the player tries again later.
    fn receive_frame(&mut self, frame: &Tagged) -> bool;

    /// Tells the machine that frames are about to bring these bytes of TLS, whose tags are those of
    /// their plaintext.
    fn note_ciphertext(&mut self, _bytes: &Tagged) {}

    /// Asks the machine to search for a key of a TLS session from now on, as a part of `_secret`.
    fn search_for_key(&mut self, _secret: &str, _key: SessionKey) {}

    /// Gives the serial console a byte. Returns false if its FIFO is full, in which case the player
    /// tries again later.
    fn receive_serial(&mut self, byte: u8, taint: (u8, Offset)) -> bool;

    /// Presses or releases a key, given by its make code in scancode set 1 (`0xe0xx` if extended).
    fn key(&mut self, scancode: u16, down: bool, taint: (u8, Offset));

    /// Queues bytes on the control device, and notifies the agent.
    fn send_to_agent(&mut self, message: &Tagged);

    /// Writes directly to the root disk, so that the data does not pass through the guest's RAM.
    fn write_root_disk(&mut self, offset: u64, data: &Tagged) -> Result<(), String>;

    /// Returns the character in each cell of VGA text memory, 80 to a line. A cell is 0 if it has
    /// not been drawn since [`Self::forget_screen`].
    fn drawn_cells(&self) -> Vec<u8>;

    fn forget_screen(&mut self);

    /// Takes a snapshot immediately.
    fn snapshot(&mut self, name: &str);

    /// Arranges for a snapshot to be taken later, at the given point in the guest's execution.
    fn arm_snapshot(&mut self, name: &str, moment: &Moment) -> Result<(), String>;

    /// Tells the machine that the next process the agent starts is the program of `exec`.
    fn follow_program(&mut self, exec: &Exec) -> Result<(), String>;

    fn program_wrote(&mut self, written: Written);

    /// Tells whether the program, or any descendant of it, is still running.
    fn program_is_alive(&self) -> bool;

    /// Tells the machine that the wait for the program and its descendants is over. Fails if
    /// something that the step required, such as a call to an `--at` function, never happened.
    fn program_ended(&mut self) -> Result<(), String>;

    /// Resets the machine, but keeps the contents of its RAM and disks.
    fn reset(&mut self);

    /// Tells the machine that its kernel is about to start another, with no reset.
    fn expect_new_kernel(&mut self);

    /// Takes the snapshot, if there is one, of a machine that has just cut its power, and wakes it.
    fn sleep_and_wake(&mut self, state: SleepState, snapshot: Option<&str>);
}
