//! Saves a machine that has just booted, and starts from such a one.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use linger_player::Player;
use serde::{Deserialize, Serialize};

use super::devices::RUN_DISK;
use super::session::Session;
use crate::protocol;

const MACHINE: &str = "machine";
const SURROUNDINGS: &str = "surroundings";
/// Of each stream; no boot comes near.
const MAX_SENT_BYTES: usize = 16 << 20;

/// What the guest has sent while it booted, for another player to hear.
#[derive(Default, Serialize, Deserialize)]
pub struct Sent {
    serial: Vec<u8>,
    agent: Vec<u8>,
}

impl Sent {
    pub fn serial(&mut self, byte: u8) {
        self.serial
            .extend((self.serial.len() < MAX_SENT_BYTES).then_some(byte));
    }

    pub fn agent(&mut self, byte: u8) {
        self.agent
            .extend((self.agent.len() < MAX_SENT_BYTES).then_some(byte));
    }
}

/// All that is not in QEMU's own state.
#[derive(Serialize, Deserialize)]
struct Surroundings {
    sent: Sent,
    drawn: Vec<bool>,
    /// Each with its disk and offset.
    written: Vec<(usize, u64, Vec<u8>)>,
}

impl Session {
    pub fn save_boot(&self, folder: &Path, sent: Sent) -> io::Result<()> {
        self.qemu.save_to(&folder.join(MACHINE))?;
        let devices = self.devices.borrow();
        let disks = devices
            .disks
            .iter()
            .enumerate()
            .filter(|(number, _)| *number != RUN_DISK);
        let written = disks.flat_map(|(number, disk)| {
            disk.written()
                .map(move |(offset, bytes, _)| (number, offset, bytes.to_vec()))
        });
        let surroundings = Surroundings {
            sent,
            drawn: devices.screen.drawn.clone(),
            written: written.collect(),
        };
        protocol::send(&mut File::create(folder.join(SURROUNDINGS))?, &surroundings)
    }

    pub fn restore_boot(&self, folder: &Path, player: &mut Player) -> io::Result<()> {
        self.qemu.restore_from(&folder.join(MACHINE))?;
        let Surroundings {
            sent,
            drawn,
            written,
        } = protocol::receive(&mut BufReader::new(File::open(folder.join(SURROUNDINGS))?))?;
        let mut devices = self.devices.borrow_mut();
        devices.screen.drawn = drawn;
        for (number, offset, bytes) in written {
            let restored = devices.disks[number].write(offset, &bytes, &vec![0; bytes.len()]);
            restored.ok_or_else(|| io::Error::other("a disk is smaller than it was"))?;
        }
        sent.serial
            .into_iter()
            .for_each(|byte| player.serial_sent(byte, false));
        sent.agent
            .into_iter()
            .for_each(|byte| player.agent_sent(byte, false));
        Ok(())
    }
}
