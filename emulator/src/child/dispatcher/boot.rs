//! Saves a machine that has just booted, and starts a play from such a machine.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use linger_player::Player;
use serde::{Deserialize, Serialize};

use crate::child::machine::Machine;
use crate::protocol;

const OUTPUT_FILE: &str = "output";
/// The limit for each stream. No boot comes near it.
const MAX_OUTPUT_BYTES: usize = 16 << 20;

/// What the guest has sent while it booted. The player of each later play must hear that too.
#[derive(Default, Serialize, Deserialize)]
pub struct BootOutput {
    serial: Vec<u8>,
    agent: Vec<u8>,
}

impl BootOutput {
    pub fn serial_sent(&mut self, byte: u8) {
        (self.serial).extend((self.serial.len() < MAX_OUTPUT_BYTES).then_some(byte));
    }

    pub fn agent_sent(&mut self, byte: u8) {
        (self.agent).extend((self.agent.len() < MAX_OUTPUT_BYTES).then_some(byte));
    }
}

pub fn save(folder: &Path, machine: &mut Machine, output: &BootOutput) -> io::Result<()> {
    machine.save(folder)?;
    protocol::send(&mut File::create(folder.join(OUTPUT_FILE))?, output)
}

pub fn restore(
    folder: &Path,
    machine: &mut Machine,
    player: &mut Player,
) -> io::Result<BootOutput> {
    machine.restore(folder)?;
    let mut file = BufReader::new(File::open(folder.join(OUTPUT_FILE))?);
    let output: BootOutput = protocol::receive(&mut file)?;
    (output.serial.iter()).for_each(|&byte| player.serial_sent(byte, false));
    (output.agent.iter()).for_each(|&byte| player.agent_sent(byte, false));
    Ok(output)
}
