//! Plays a script, in real time, against an emulator that is not linger's.
//!
//! Such a machine has no control device, so a root shell on the serial console is its agent.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixDatagram;
use std::process::Child;
use std::time::{Duration, Instant};

use linger_player::{MachineControls, PlayStatus, Player, Tagged, Written};
use linger_scenario_format::script::{Exec, Moment, Script};
use linger_taint_engine::offset::Offset;

use crate::Result;

/// The agent's messages, as docs/agent-protocol.md has them.
const READY: [u8; 8] = [1, 0, 0, 0, 0, 0, 0, 0];
const EXIT_HEADER: [u8; 8] = [4, 0, 0, 0, 4, 0, 0, 0];
const RUN_HEADER_BYTES: usize = 8;
const COLUMNS: usize = 80;
const NAP: Duration = Duration::from_millis(1);

pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The keyboard and the screen.
pub trait Terminal {
    fn key(&self, scancode: u16, down: bool);
    /// The character in each cell.
    fn cells(&self) -> Vec<u8>;
}

pub trait Serial: Read + Write {}
impl<T: Read + Write> Serial for T {}

/// A machine in another emulator. The sockets that it is given must be non-blocking.
pub struct Foreign {
    serial: Box<dyn Serial>,
    network: Option<UnixDatagram>,
    terminal: Option<Box<dyn Terminal>>,
    start: Instant,
    steps_begun: usize,
    forgotten: Vec<u8>,
}

impl Foreign {
    pub fn new(
        serial: Box<dyn Serial>,
        network: Option<UnixDatagram>,
        terminal: Option<Box<dyn Terminal>>,
    ) -> Self {
        Self {
            serial,
            network,
            terminal,
            start: Instant::now(),
            steps_begun: 0,
            forgotten: Vec::new(),
        }
    }

    /// Plays the script, and returns the value of `measure` at the start of each step and at the end.
    pub fn play<T>(&mut self, script: &Script, measure: impl Fn() -> T) -> Result<Vec<T>> {
        let mut script = script.clone();
        (script.steps.iter_mut()).for_each(|step| step.timeout = Duration::from_secs(3600));
        let mut player = Player::new(script, None, 0);
        self.log_in()?;
        READY.iter().for_each(|&it| player.agent_sent(it, false));

        let (mut marks, mut seen, mut frame) = (Vec::new(), Vec::new(), [0; 2048]);
        loop {
            self.read_serial(&mut seen)?;
            if let Some(status) = take_status(&mut seen) {
                let message = [&EXIT_HEADER[..], &status.to_le_bytes()].concat();
                message.iter().for_each(|&it| player.agent_sent(it, false));
            }
            while let Some(size) = self
                .network
                .as_ref()
                .and_then(|it| it.recv(&mut frame).ok())
            {
                player.frame_sent(&frame[..size], &[]);
            }
            let progress = player.tick(self);
            marks.extend((marks.len()..self.steps_begun).map(|_| measure()));
            match progress {
                PlayStatus::WakeAt(_) => std::thread::sleep(NAP),
                PlayStatus::Failed(problem) => return Err(problem.into()),
                PlayStatus::Done => break marks.push(measure()),
            }
        }
        Ok(marks)
    }

    fn log_in(&mut self) -> Result<()> {
        let quiet = "stty -echo; exec env PS1= PS2= sh\n";
        for (prompt, answer) in [("login: ", "root\n"), ("~# ", quiet), ("\n", "")] {
            let mut seen = Vec::new();
            while !String::from_utf8_lossy(&seen).contains(prompt) {
                self.read_serial(&mut seen)?;
                std::thread::sleep(NAP);
            }
            self.serial.write_all(answer.as_bytes())?;
        }
        Ok(())
    }

    fn read_serial(&mut self, seen: &mut Vec<u8>) -> Result<()> {
        match self.serial.read_to_end(seen) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            _ => Err("the emulator has ended".into()),
        }
    }

    fn terminal(&self) -> &dyn Terminal {
        self.terminal
            .as_deref()
            .expect("this machine has no screen")
    }
}

fn take_status(seen: &mut Vec<u8>) -> Option<i32> {
    let text = String::from_utf8_lossy(seen);
    let status = text
        .split_once("status=")?
        .1
        .split_once(';')?
        .0
        .parse()
        .ok();
    seen.clear();
    status
}

fn quoted(text: &[u8]) -> String {
    format!("'{}'", String::from_utf8_lossy(text).replace('\'', r"'\''"))
}

impl MachineControls for Foreign {
    fn now_ns(&self) -> u64 {
        self.start.elapsed().as_nanos() as u64
    }

    fn step_begins(&mut self, index: usize) {
        self.steps_begun = index + 1;
    }

    fn step_wrote(&mut self, _: linger_player::Said) {}

    fn step_ends(&mut self, _: Option<i32>, _: bool) {}

    fn receive_frame(&mut self, frame: &Tagged) -> bool {
        (self.network.as_ref()).is_some_and(|socket| socket.send(&frame.bytes).is_ok())
    }

    fn key(&mut self, scancode: u16, down: bool, _: (u8, Offset)) {
        self.terminal().key(scancode, down);
    }

    fn send_to_agent(&mut self, message: &Tagged) {
        let payload = message.bytes[RUN_HEADER_BYTES..].split_first_chunk();
        let (length, rest) = payload.expect("only commands are sent");
        let (command, stdin) = rest.split_at(u32::from_le_bytes(*length) as usize);
        let (command, stdin) = (quoted(command), quoted(stdin));
        let line = format!("printf %s {stdin} | sh -c {command} >/dev/null; echo status''=$?\\;\n");
        (self.serial.write_all(line.as_bytes())).expect("the emulator reads its console");
    }

    /// A line counts as drawn if it has changed.
    fn drawn_cells(&self) -> Vec<u8> {
        let mut cells = self.terminal().cells();
        let lines = (cells.chunks_mut(COLUMNS)).zip(self.forgotten.chunks(COLUMNS));
        (lines.filter(|(now, then)| now == then)).for_each(|(now, _)| now.fill(0));
        cells
    }

    fn forget_screen(&mut self) {
        self.forgotten = self.terminal().cells();
    }

    fn snapshot(&mut self, _: &str) {}

    fn arm_snapshot(&mut self, _: &str, _: &Moment) -> std::result::Result<(), String> {
        Ok(())
    }

    fn receive_serial(&mut self, _: u8, _: (u8, Offset)) -> bool {
        panic!("the serial console is the agent's")
    }

    fn write_root_disk(&mut self, _: u64, _: &Tagged) -> std::result::Result<(), String> {
        Err("only linger can place files on the disk".into())
    }

    fn follow_program(&mut self, _: &Exec) -> std::result::Result<(), String> {
        Err("this machine runs no programs".into())
    }

    fn program_wrote(&mut self, _: Written) {}

    fn program_is_alive(&self) -> bool {
        false
    }

    fn program_ended(&mut self) -> std::result::Result<(), String> {
        Ok(())
    }

    fn reset(&mut self) {
        panic!("only linger can reboot the guest")
    }

    fn expect_new_kernel(&mut self) {}

    fn sleep_and_wake(&mut self, _: linger_scenario_format::script::SleepState, _: Option<&str>) {
        panic!("only linger can wake the guest")
    }
}
