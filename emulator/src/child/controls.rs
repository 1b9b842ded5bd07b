//! The machine as the player sees it.

use linger_player::{Machine, Tagged, Written};
use linger_records::Direction;
use linger_scenario_format::script::{Exec, Moment};

use super::devices::ROOT_DISK;
use super::journal::{Device, Space};
use super::probes::Trigger;
use super::session::Session;
use crate::job::Event;
use crate::protocol::Report;

const EXTENDED_PREFIX: u8 = 0xe0;
/// In a scancode this bit means "released", and in QEMU's key numbers "extended".
const HIGH_BIT: u8 = 0x80;

pub struct Controls<'a>(pub &'a Session);

impl Machine for Controls<'_> {
    fn now_ns(&self) -> u64 {
        self.0.qemu.now_ns()
    }

    fn step_begins(&mut self, index: usize) {
        self.0.begin_step(index);
    }

    fn receive_frame(&mut self, frame: &Tagged) -> bool {
        self.0.admit(&frame.tags);
        self.0.devices.borrow_mut().incoming.clone_from(&frame.tags);
        let received = self.0.qemu.receive(&frame.bytes);
        if received {
            self.0
                .record_packet(Direction::In, &frame.bytes, &frame.tags);
        }
        received
    }

    fn receive_serial(&mut self, byte: u8, tag: u8) -> bool {
        self.0.admit(&[tag]);
        let position = usize::try_from((self.0.qemu.receive_serial)(byte));
        if let Ok(position) = position {
            self.0.devices.borrow_mut().uart[position] = tag;
            (self.0).enter(Device::Uart, Space::Uart.at(position as u64), &[tag]);
        }
        position.is_ok()
    }

    fn key(&mut self, scancode: u16, down: bool, tag: u8) {
        self.0.admit(&[tag]);
        let [prefix, code] = scancode.to_be_bytes();
        let seen = if down { code } else { code | HIGH_BIT };
        let end = self.0.devices.borrow().keys.end();
        self.0
            .enter(Device::Keyboard, Space::Keyboard.at(end), &[tag]);
        self.0
            .devices
            .borrow_mut()
            .keys
            .waiting
            .push_back((seen, tag));
        let number = if prefix == EXTENDED_PREFIX {
            code | HIGH_BIT
        } else {
            code
        };
        (self.0.qemu.key)(number.into(), down);
    }

    fn send_to_agent(&mut self, message: &Tagged) {
        self.0.admit(&message.tags);
        let tagged = message
            .bytes
            .iter()
            .copied()
            .zip(message.tags.iter().copied());
        let end = self.0.devices.borrow().control.end();
        (self.0).enter(Device::Agent, Space::Agent.at(end), &message.tags);
        self.0.devices.borrow_mut().control.waiting.extend(tagged);
        (self.0.qemu.ring_doorbell)();
    }

    fn write_root_disk(&mut self, offset: u64, data: &Tagged) -> Result<(), String> {
        self.0.admit(&data.tags);
        let disk = &mut self.0.devices.borrow_mut().disks[ROOT_DISK];
        disk.write(offset, &data.bytes, &data.tags)
            .ok_or_else(|| "the guest placed a file beyond the end of its disk".to_owned())?;
        (self.0).enter(
            Device::OnDisk,
            Space::Disk(ROOT_DISK).at(offset),
            &data.tags,
        );
        Ok(())
    }

    fn drawn_cells(&self) -> Vec<u8> {
        self.0
            .devices
            .borrow()
            .screen
            .drawn_cells(self.0.board.video.bytes())
    }

    fn forget_screen(&mut self) {
        self.0.devices.borrow_mut().screen.forget_drawing();
    }

    fn snapshot(&mut self, name: &str) {
        self.0.take_snapshot(name, 0);
    }

    fn arm_snapshot(&mut self, name: &str, moment: &Moment) -> Result<(), String> {
        if let Some(process) = &moment.process {
            return self.0.hook_process(process, moment, name);
        }
        let in_module = |symbol: &str| self.0.observer(0).module_symbol(symbol);
        let trigger = Trigger::of(moment, &self.0.kernel, in_module)?;
        self.0
            .probes
            .borrow_mut()
            .arm(self.0.qemu, trigger, name.to_owned());
        Ok(())
    }

    fn follow_program(&mut self, exec: &Exec) -> Result<(), String> {
        self.0.follow_program(exec)
    }

    fn program_wrote(
        &mut self,
        Written {
            is_error,
            bytes,
            masked,
        }: Written,
    ) {
        if self.0.is_first_play {
            (self.0).report(&Report::Event(Event::Written {
                is_error,
                bytes,
                masked,
            }));
        }
    }

    fn program_ended(&mut self) -> Result<(), String> {
        self.0.program_ended()
    }

    fn reset(&mut self) {
        (self.0.qemu.reset)();
        self.0.board.cpu().clear_tags();
        self.0.devices.borrow_mut().reset();
    }
}
