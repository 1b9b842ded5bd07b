//! The shadows of the devices. QEMU emulates each device, and a module here keeps its tags.
//!
//! To add a device, implement [`Device`] in a module of its own, and list it in [`Devices`].

mod agent;
mod device;
mod disk;
mod drives;
mod keyboard;
mod nic;
mod queue;
mod screen;
mod uart;
mod wire;

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use linger_journal::Space;
use linger_taint_engine::flows::Location;

use crate::job::Hardware;
pub use device::{Device, PortBuffer};
pub use disk::Disk;

pub struct Devices {
    pub nic: nic::Nic,
    pub screen: screen::Screen,
    pub drives: drives::Drives,
    pub uart: uart::Uart,
    pub keyboard: keyboard::Keyboard,
    pub agent: agent::AgentPort,
    /// This keeps nothing, so it is no [`Device`].
    pub wire: wire::Wire,
}

impl Devices {
    pub fn new(hardware: &Hardware) -> io::Result<Self> {
        Ok(Self {
            nic: nic::Nic::new(hardware.machine.nic),
            screen: screen::Screen::default(),
            drives: drives::Drives::new(hardware)?,
            uart: uart::Uart::default(),
            keyboard: keyboard::Keyboard::default(),
            agent: agent::AgentPort::default(),
            wire: wire::Wire::default(),
        })
    }

    /// A snapshot's rows come in this order.
    pub fn all(&self) -> [&dyn Device; 6] {
        let Self {
            nic,
            screen,
            drives,
            uart,
            keyboard,
            agent,
            wire: _,
        } = self;
        [nic, screen, drives, uart, keyboard, agent]
    }

    pub fn all_mut(&mut self) -> [&mut dyn Device; 6] {
        let Self {
            nic,
            screen,
            drives,
            uart,
            keyboard,
            agent,
            wire: _,
        } = self;
        [nic, screen, drives, uart, keyboard, agent]
    }

    pub fn port_buffer(&mut self, space: Space) -> Option<PortBuffer<'_>> {
        (self.all_mut().into_iter()).find_map(|device| device.port_buffer(space))
    }

    /// Gives the location and the tags of memory-mapped bytes, if their device keeps tags.
    pub fn mapped_tags(&self, physical: u64, size: usize) -> Option<(Location, &[u8])> {
        (self.all().into_iter()).find_map(|device| device.mapped_tags(physical, size))
    }

    pub fn store_mapped(&mut self, physical: u64, tags: &[u8]) {
        (self.all_mut().into_iter()).for_each(|device| device.store_mapped(physical, tags));
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        let mut file = File::create(path)?;
        (self.all().into_iter()).try_for_each(|device| device.save(&mut file))
    }

    pub fn restore(&mut self, path: &Path) -> io::Result<()> {
        let mut file = BufReader::new(File::open(path)?);
        (self.all_mut().into_iter()).try_for_each(|device| device.restore(&mut file))
    }
}
