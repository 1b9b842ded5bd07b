//! Moves tags across the ports of devices.

use linger_taint_engine::cpu::slot;
use linger_taint_engine::flows::Location;
use linger_taint_engine::tag;

use super::abi::{BUFFER_IDE, BUFFER_NIC, BUFFER_UART};
use super::journal::{Device, Moment, Space};
use super::session::Session;

const WIDEST: usize = 4;
const PAGE_MASK: u64 = !0xfff;

impl Session {
    /// The running `in` or `out` moves `size` bytes of a buffer.
    pub fn port(&self, buffer: u32, offset: usize, size: usize) {
        if !self.is_tracking.get() {
            return;
        }
        let (mut devices, mut cpu) = (self.devices.borrow_mut(), self.board.cpu());
        let (space, kept) = match buffer {
            BUFFER_NIC => (Space::Nic, &mut devices.nic[..]),
            BUFFER_UART => (Space::Uart, &mut devices.uart[..]),
            drive => {
                let drive = (drive - BUFFER_IDE) as usize;
                (
                    Space::DriveBuffer(drive),
                    &mut devices.drive_buffers[drive][..],
                )
            }
        };
        let (kept, location) = (&mut kept[offset..offset + size], space.at(offset as u64));
        let tags = &mut [0; WIDEST][..size];
        if cpu.slot(slot::PORT_IS_OUT) != 0 {
            tags.copy_from_slice(cpu.slot_tags(size));
            cpu.slot_tags(8).fill(0);
            let meets_taint = tag::union(kept) | tag::union(tags) != 0;
            kept.copy_from_slice(tags);
            drop(devices);
            if meets_taint {
                self.at_port(|moment, route| {
                    let parts = [(Some(location), 0, size)];
                    self.journal
                        .borrow_mut()
                        .store(moment, route, &parts, tags, false);
                });
            }
        } else {
            tags.copy_from_slice(kept);
            // The others are queues, which the device refills without telling us.
            let is_taken = space != Space::Nic;
            if is_taken {
                kept.fill(0);
            }
            drop(devices);
            self.read_port(location, tags, is_taken);
        }
    }

    /// The keyboard's answers to commands overtake keys, but never look like one.
    pub fn keyboard_port(&self, scancode: u8) {
        let mut devices = self.devices.borrow_mut();
        let is_key = matches!(devices.keys.waiting.front(), Some(&(next, _)) if next == scancode);
        let key = is_key.then(|| devices.keys.pop()).flatten();
        drop(devices);
        let (_, tag, number) = key.unwrap_or_default();
        self.read_port(Space::Keyboard.at(number), &[tag], true);
    }

    pub fn control_read(&self) -> u8 {
        let (byte, tag, number) = self.devices.borrow_mut().control.pop().unwrap_or_default();
        self.read_port(Space::Agent.at(number), &[tag], true);
        byte
    }

    /// The byte that the running `out` writes has left the machine. Returns whether it was tainted.
    /// Even noise may be readable: in bash, tainted addresses mix the tags of plain text.
    pub fn let_byte_out(&self) -> bool {
        std::mem::take(&mut self.board.cpu().slot_tags(1)[0]) != 0
    }

    /// `from` is an offset in the incoming frame, or `None` for the card's own bytes.
    pub fn nic_stored(&self, offset: usize, from: Option<usize>, size: usize) {
        let devices = &mut *self.devices.borrow_mut();
        let tags = &mut devices.nic[offset..offset + size];
        match from {
            Some(from) => tags.copy_from_slice(&devices.incoming[from..from + size]),
            None => tags.fill(0),
        }
        self.enter(Device::Ne2000, Space::Nic.at(offset as u64), tags);
    }

    fn read_port(&self, location: Location, tags: &[u8], is_taken: bool) {
        self.board.cpu().slot_tags(tags.len()).copy_from_slice(tags);
        if tag::union(tags) == 0 {
            return;
        }
        (self.qemu.met_taint)();
        self.at_port(|moment, route| {
            let mut journal = self.journal.borrow_mut();
            journal.load(moment, route, &[(Some(location), 0, tags.len())], tags);
            if is_taken {
                journal.erase(location, tags.len(), moment.position.ns);
            }
        });
    }

    fn at_port(&self, act: impl FnOnce(Moment, linger_taint_engine::flows::Route)) {
        let cpu = self.board.cpu();
        let (route, pc) = (cpu.slot(slot::PORT_ROUTE), cpu.slot(slot::PORT_PC));
        let route = self.sites.borrow().routes.get(route as u16);
        // Port I/O is the last instruction of its block, so only the address is missing.
        let mut position = self.qemu.position_at(0);
        position.pc = position.pc & PAGE_MASK | pc;
        self.at(position, |moment| act(moment, route));
    }
}
