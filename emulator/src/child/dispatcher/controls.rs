//! Carries out what the player does to the machine.

use linger_journal::{DeviceWriter, DiskId, Space};
use linger_observers::{Event, Heard, SnapshotKind};
use linger_player::{Said, SessionKey, Tagged, Written};
use linger_records::Direction;
use linger_scenario_format::script::{Exec, Moment, SleepState};
use linger_taint_engine::flows::Location;
use linger_taint_engine::offset::Offset;
use linger_taint_engine::tag;

use super::ending;
use super::play::Play;
use crate::child::qemu::{CodeSite, Restart};
use crate::job;
use crate::protocol::Report;

pub struct Controls<'a> {
    pub play: &'a mut Play,
}

impl Controls<'_> {
    /// Must come before any input reaches the machine. The first tainted input turns tracking on.
    fn admit(&mut self, tags: &[u8]) {
        let play = &mut *self.play;
        if !play.tracker.is_on && tag::union(tags) != 0 {
            if play.makes_rows {
                play.snapshots.note_existing_copies(&play.machine);
            }
            play.tracker.has_entered = true;
            self.or_end(Play::begin_tracking);
        }
    }

    fn enter(&mut self, device: DeviceWriter, to: Location, tags: &[u8], offsets: &[Offset]) {
        let ns = self.play.machine.now_ns();
        self.play.tracker.enter(device, ns, to, (tags, offsets));
    }

    /// Must come before the first of the scenario's files and steps.
    fn check_start(&mut self) {
        self.or_end(|play| play.snapshots.check_start(&play.machine, &play.tracker));
    }

    fn restart(&mut self, how: Restart) {
        self.play.machine.reset_hardware(how);
        self.or_end(Play::handle_waiting_notices);
        self.play.machine.reset_shadows();
    }

    /// Does work that may fail, where the player has no way to hear of that. Such a failure is not
    /// the guest's, so the console is not shown with it.
    fn or_end(&mut self, work: impl FnOnce(&mut Play) -> Heard) {
        if let Err(problem) = work(self.play) {
            ending::end(self.play, Some(problem), Vec::new());
        }
    }
}

impl linger_player::MachineControls for Controls<'_> {
    fn now_ns(&self) -> u64 {
        self.play.machine.now_ns()
    }

    fn step_begins(&mut self, index: usize) {
        self.play.begin_step(index);
        if index == 0 {
            self.check_start();
            self.or_end(|play| play.announce(Event::StepsBegan, CodeSite::NONE));
        }
    }

    fn step_wrote(&mut self, output: Said) {
        self.play.hear_step(output);
    }

    fn step_ends(&mut self, exit_status: Option<i32>, has_succeeded: bool) {
        self.play.end_step(exit_status, has_succeeded);
    }

    fn receive_frame(&mut self, frame: &Tagged) -> bool {
        self.admit(&frame.tags);
        (self.play.machine.devices.wire.incoming).clone_from(frame);
        let is_received = self.play.machine.qemu.give_frame(&frame.bytes);
        self.or_end(Play::handle_waiting_notices);
        if is_received {
            let ns = self.now_ns();
            (self.play.reporter).packet(ns, Direction::In, &frame.bytes, &frame.tags);
        }
        is_received
    }

    fn note_ciphertext(&mut self, sent: &Tagged) {
        if let Some(examiner) = self.play.snapshots.examiner_of_secret() {
            examiner.note_ciphertext(&sent.bytes, &sent.tags);
        }
    }

    fn search_for_key(&mut self, secret: &str, key: SessionKey) {
        self.play.snapshots.search_for_key(secret, key);
    }

    fn receive_serial(&mut self, byte: u8, (tag, in_secret): (u8, Offset)) -> bool {
        self.admit(&[tag]);
        let Ok(offset) = usize::try_from((self.play.machine.qemu.receive_serial)(byte)) else {
            return false;
        };
        self.play.machine.devices.uart.tags[offset] = tag;
        self.enter(
            DeviceWriter::Uart,
            Space::Uart.at(offset as u64),
            &[tag],
            &[in_secret],
        );
        true
    }

    fn key(&mut self, scancode: u16, down: bool, (tag, in_secret): (u8, Offset)) {
        self.admit(&[tag]);
        let keyboard = &mut self.play.machine.devices.keyboard;
        let (number, key) = (
            keyboard.push(scancode, down, tag),
            keyboard.qemu_number(scancode),
        );
        self.enter(
            DeviceWriter::Keyboard,
            Space::Keyboard.at(number),
            &[tag],
            &[in_secret],
        );
        (self.play.machine.qemu.key)(key, down);
    }

    fn send_to_agent(&mut self, message: &Tagged) {
        self.admit(&message.tags);
        let number = (self.play.machine.devices.agent.queue).push(&message.bytes, &message.tags);
        self.enter(
            DeviceWriter::Agent,
            Space::Agent.at(number),
            &message.tags,
            &message.offsets,
        );
        (self.play.machine.qemu.ring_doorbell)();
    }

    fn write_root_disk(&mut self, offset: u64, data: &Tagged) -> Result<(), String> {
        self.check_start();
        self.admit(&data.tags);
        let disk = &mut self.play.machine.devices.drives.drive(DiskId::Root).disk;
        disk.write(offset, &data.bytes, &data.tags)
            .ok_or("the guest placed a file beyond the end of its disk")?;
        self.enter(
            DeviceWriter::OnDisk,
            Space::Disk(DiskId::Root).at(offset),
            &data.tags,
            &data.offsets,
        );
        Ok(())
    }

    fn drawn_cells(&self) -> Vec<u8> {
        let machine = &self.play.machine;
        machine.devices.screen.drawn_cells(&machine.ram)
    }

    fn forget_screen(&mut self) {
        self.play.machine.devices.screen.forget_drawing();
    }

    fn snapshot(&mut self, name: &str) {
        let position = self.play.machine.position(CodeSite::NONE);
        self.or_end(|play| play.take_snapshot(name, SnapshotKind::Scripted, position));
    }

    fn arm_snapshot(&mut self, name: &str, moment: &Moment) -> Result<(), String> {
        (self.play).announce(Event::SnapshotArmed { name, moment }, CodeSite::NONE)
    }

    fn follow_program(&mut self, exec: &Exec) -> Result<(), String> {
        (self.play).announce(Event::ProgramStarting(exec), CodeSite::NONE)
    }

    fn program_wrote(&mut self, written: Written) {
        self.play.reporter.send(&Report::Event(job::Event::Written {
            is_error: written.is_error,
            bytes: written.bytes,
            masked: written.masked,
        }));
    }

    fn program_is_alive(&self) -> bool {
        self.play.observers.family.is_alive()
    }

    fn program_ended(&mut self) -> Result<(), String> {
        self.play.announce(Event::ProgramEnded, CodeSite::NONE)
    }

    fn reset(&mut self) {
        self.expect_new_kernel();
        self.restart(Restart::Warm);
    }

    fn expect_new_kernel(&mut self) {
        self.play.note_reset_in_step();
        self.play.observers.family.note_reset();
    }

    fn sleep_and_wake(&mut self, state: SleepState, snapshot: Option<&str>) {
        self.play.machine.sleep = Some(state);
        snapshot.into_iter().for_each(|name| self.snapshot(name));
        match state {
            SleepState::Ram => self.restart(Restart::Wake),
            SleepState::Disk => {
                self.play.note_hibernation_in_step();
                self.restart(Restart::Cold);
            }
        }
    }
}
