//! What the player can do to a machine.

use linger_scenario_format::script::{Exec, Moment};

/// Bytes with one tag each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tagged {
    pub bytes: Vec<u8>,
    pub tags: Vec<u8>,
}

/// What the program of an `exec` step has written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Written {
    pub is_error: bool,
    pub bytes: Vec<u8>,
    /// The same, with `*` for each tainted byte.
    pub masked: Vec<u8>,
}

/// A stopped machine. No guest time passes during a call to the player.
pub trait Machine {
    /// The guest's clock.
    fn now_ns(&self) -> u64;

    fn step_begins(&mut self, index: usize);

    /// Hands the NE2000 a frame. False if its ring is full or it is stopped: try again later.
    fn receive_frame(&mut self, frame: &Tagged) -> bool;

    /// Hands the serial console a byte. False if its FIFO is full: try again later.
    fn receive_serial(&mut self, byte: u8, tag: u8) -> bool;

    /// Presses or releases a key, given by its make code in set 1 (`0xe0xx` if extended).
    fn key(&mut self, scancode: u16, down: bool, tag: u8);

    /// Queues bytes on the control device, and rings the agent's doorbell.
    fn send_to_agent(&mut self, message: &Tagged);

    /// Writes straight to the root disk, behind the guest's back.
    fn write_root_disk(&mut self, offset: u64, data: &Tagged) -> Result<(), String>;

    /// The character of each cell in VGA text memory, 80 to a line; 0 for one that has not been
    /// drawn since `forget_screen`.
    fn drawn_cells(&self) -> Vec<u8>;

    fn forget_screen(&mut self);

    /// Records all residue now.
    fn snapshot(&mut self, name: &str);

    /// Records all residue when `moment` comes.
    fn arm_snapshot(&mut self, name: &str, moment: &Moment) -> Result<(), String>;

    /// The next process that the agent starts is this program.
    fn follow_program(&mut self, exec: &Exec) -> Result<(), String>;

    fn program_wrote(&mut self, written: Written);

    /// An error says what was expected of the program and never seen.
    fn program_ended(&mut self) -> Result<(), String>;

    /// Resets the machine and keeps its RAM and disks.
    fn reset(&mut self);
}
