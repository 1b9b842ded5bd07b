//! Takes a guest from power-on through the last step of a script.

use std::time::Duration;

use linger_scenario_format::script::{Action, Script};

use crate::agent::Agent;
use crate::clock::after;
use crate::console::{Console, Panic};
use crate::network::Network;
use crate::steps::{self, Activity, Boot, Channels, Place, Run, Status};
use crate::tagging::Tagger;
use crate::{Machine, Tagged};

const BOOT_TIMEOUT: Duration = Duration::from_secs(120);
/// Unpacking the run disk may move gigabytes.
const SETUP_TIMEOUT: Duration = Duration::from_secs(600);
const SETUP_COMMAND: &[u8] = b"/sbin/linger-setup";
/// How long a panicking kernel gets to finish the line that says why.
const PANIC_GRACE: Duration = Duration::from_millis(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Tick again at this guest time, which is later than now, or when the guest sends something.
    WakeAt(u64),
    Done,
    Failed(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Boot,
    Setup,
    Place(usize),
    Step(usize),
}

struct Running {
    activity: Box<dyn Activity>,
    started_ns: u64,
}

pub struct Player {
    script: Script,
    tagger: Tagger,
    channels: Channels,
    stage: Stage,
    /// The first stage that is not played.
    end: Stage,
    running: Option<Running>,
    panic_deadline_ns: Option<u64>,
    outcome: Option<Progress>,
}

impl Player {
    /// `tracked` is the index of the one secret whose bytes get tags.
    pub fn new(script: Script, tracked: Option<usize>, seed: u64) -> Self {
        let mut console = Console::new();
        console.watch_for(steps::awaited_texts(&script.steps));
        Self {
            end: Stage::Step(script.steps.len()),
            script,
            tagger: Tagger { tracked },
            channels: Channels {
                agent: Agent::booting(),
                console,
                network: Network::new(seed),
            },
            stage: Stage::Boot,
            running: None,
            panic_deadline_ns: None,
            outcome: None,
        }
    }

    pub fn stop_once_booted(&mut self) {
        self.end = Stage::Setup;
    }

    /// Does all that is due. It may be called at any time, and repeats its outcome once it has one.
    pub fn tick(&mut self, machine: &mut dyn Machine) -> Progress {
        if let Some(outcome) = &self.outcome {
            return outcome.clone();
        }
        let outcome = match self.play(machine) {
            Ok(Status::Until(wake_ns)) => return Progress::WakeAt(wake_ns),
            Ok(Status::Finished) => Progress::Done,
            Err(problem) => Progress::Failed(format!("{}: {problem}", self.stage_name())),
        };
        self.outcome.insert(outcome).clone()
    }

    pub fn agent_sent(&mut self, byte: u8, is_tainted: bool) {
        self.channels.agent.feed(byte, is_tainted);
    }

    pub fn serial_sent(&mut self, byte: u8, is_tainted: bool) {
        self.channels.console.feed(byte, is_tainted);
    }

    pub fn frame_sent(&mut self, frame: &[u8]) {
        self.channels.network.guest_sent(frame);
    }

    /// The serial console's last few KiB.
    pub fn console_tail(&self) -> Vec<u8> {
        self.channels.console.tail()
    }

    fn play(&mut self, machine: &mut dyn Machine) -> Result<Status, String> {
        let now_ns = machine.now_ns();
        if let Some(panic) = self.channels.console.panic() {
            let deadline_ns = *self
                .panic_deadline_ns
                .get_or_insert(after(now_ns, PANIC_GRACE));
            if panic == Panic::Begun && now_ns < deadline_ns {
                return Ok(Status::Until(deadline_ns));
            }
            return Err("the guest's kernel panicked".into());
        }
        if let Some(error) = self.channels.agent.error() {
            return Err(error.into());
        }
        // Once so that steps see what came in, and again to send what they wrote.
        self.channels.network.poll(machine);
        while self.stage != self.end {
            if let Status::Until(wake_ns) = self.advance_stage(machine)? {
                return Ok(Status::Until(
                    wake_ns.min(self.channels.network.poll(machine)),
                ));
            }
            self.leave_stage();
        }
        Ok(Status::Finished)
    }

    fn advance_stage(&mut self, machine: &mut dyn Machine) -> Result<Status, String> {
        let now_ns = machine.now_ns();
        if self.running.is_none() {
            self.running = self.begin_stage(machine)?.map(|activity| Running {
                activity,
                started_ns: now_ns,
            });
        }
        let timeout = self.timeout();
        let Some(Running {
            activity,
            started_ns,
        }) = &mut self.running
        else {
            return Ok(Status::Finished);
        };
        let Status::Until(wake_ns) = activity.advance(machine, &mut self.channels)? else {
            return Ok(Status::Finished);
        };
        let deadline_ns = after(*started_ns, timeout);
        if now_ns >= deadline_ns {
            let awaited = activity.awaited(&self.channels);
            return Err(format!(
                "timed out after {timeout:?} of guest time, waiting for {awaited}"
            ));
        }
        Ok(Status::Until(wake_ns.min(deadline_ns)))
    }

    fn begin_stage(
        &mut self,
        machine: &mut dyn Machine,
    ) -> Result<Option<Box<dyn Activity>>, String> {
        let channels = &mut self.channels;
        match self.stage {
            Stage::Boot => Ok(Some(Box::new(Boot))),
            Stage::Setup => {
                channels.agent.run(
                    machine,
                    &Tagged::clean(SETUP_COMMAND),
                    &Tagged::default(),
                    None,
                )?;
                Ok(Some(Box::new(Run { status: 0 })))
            }
            Stage::Place(index) => {
                let (path, text) = &self.script.on_disk[index];
                channels
                    .agent
                    .place(machine, path, text.bytes.len() as u64)?;
                Ok(Some(Box::new(Place {
                    content: self.tagger.text(text),
                })))
            }
            Stage::Step(index) => {
                machine.step_begins(index);
                let step = &self.script.steps[index];
                if steps::is_input(step) {
                    machine.forget_screen();
                    channels
                        .console
                        .watch_for(steps::awaited_texts(&self.script.steps[index..]));
                }
                steps::begin(step, self.tagger, machine, channels)
            }
        }
    }

    fn leave_stage(&mut self) {
        let place_from = |index| {
            if index < self.script.on_disk.len() {
                Stage::Place(index)
            } else {
                Stage::Step(0)
            }
        };
        self.running = None;
        self.stage = match self.stage {
            Stage::Boot => Stage::Setup,
            Stage::Setup => place_from(0),
            Stage::Place(index) => place_from(index + 1),
            Stage::Step(index) => Stage::Step(index + 1),
        };
    }

    fn timeout(&self) -> Duration {
        match self.stage {
            Stage::Boot => BOOT_TIMEOUT,
            Stage::Setup | Stage::Place(_) => SETUP_TIMEOUT,
            Stage::Step(index) => match self.script.steps[index].action {
                Action::Sleep(_) => Duration::MAX,
                _ => self.script.steps[index].timeout,
            },
        }
    }

    fn stage_name(&self) -> String {
        match self.stage {
            Stage::Boot => "booting the guest".into(),
            Stage::Setup => "setting the guest up".into(),
            Stage::Place(index) => format!("placing {} on the disk", self.script.on_disk[index].0),
            Stage::Step(index) => {
                format!("step {} ({})", index + 1, self.script.steps[index].label)
            }
        }
    }
}
