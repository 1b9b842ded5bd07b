//! Takes a guest from power-on through the last step of a script.
//!
//! The phases are: wait for the boot, run the guest's set-up script, write the scenario's on-disk
//! files, and then run each step. A phase starts an [`Activity`], which is advanced on every tick
//! until it finishes, fails or times out.

use std::time::Duration;

use linger_scenario_format::script::{Action, Script, SleepState, Step};

use crate::agent::Agent;
use crate::clock::after;
use crate::console::{Console, Panic};
use crate::network::Network;
use crate::steps::{self, Activity, Boot, Channels, PlaceFile, RunCommand, StepStatus};
use crate::tagging::Tagger;
use crate::tls::Sessions;
use crate::transcript::Transcript;
use crate::{MachineControls, Tagged, Terminal};

const BOOT_TIMEOUT: Duration = Duration::from_secs(120);
/// The set-up gets a long time because unpacking the run disk can copy gigabytes.
const SETUP_TIMEOUT: Duration = Duration::from_secs(600);
const SETUP_COMMAND: &str = "/sbin/linger-setup";
/// A panicking kernel gets this long to finish printing the reason.
const PANIC_GRACE: Duration = Duration::from_millis(10);
/// A player that has nothing to do looks again after this long.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);

pub const STOPPED: &str = "the guest powered off, reset itself or crashed";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PlayStatus {
    /// Call [`Player::tick`] again at this future guest time, or sooner if the guest sends
    /// something.
    WakeAt(u64),
    Done,
    Failed(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Boot,
    Setup,
    PlaceFile(usize),
    Step(usize),
}

struct Running {
    activity: Box<dyn Activity>,
    started_ns: u64,
}

pub struct Player {
    script: Script,
    setup_command: String,
    tagger: Tagger,
    channels: Channels,
    transcript: Transcript,
    /// This is set if the play goes on after its script.
    terminal: Option<Terminal>,
    phase: Phase,
    /// The player is done when it reaches this phase.
    end: Phase,
    running: Option<Running>,
    panic_deadline_ns: Option<u64>,
    outcome: Option<PlayStatus>,
}

impl Player {
    /// `tracked` is the index of the secret whose bytes are tagged. A play tracks at most one.
    pub fn new(script: Script, tracked: Option<usize>, seed: u64) -> Self {
        let mut console = Console::new();
        console.watch_for(steps::awaited_texts(&script.steps));
        Self {
            end: Phase::Step(script.steps.len()),
            script,
            setup_command: SETUP_COMMAND.into(),
            tagger: Tagger { tracked },
            channels: Channels {
                agent: Agent::booting(),
                console,
                network: Network::new(seed),
                tls: Sessions::new(seed),
                awaited_sleep: None,
            },
            transcript: Transcript::default(),
            terminal: None,
            phase: Phase::Boot,
            running: None,
            panic_deadline_ns: None,
            outcome: None,
        }
    }

    /// Makes the player finish as soon as the guest has booted, so that the machine can be saved.
    pub fn stop_once_booted(&mut self) {
        self.end = Phase::Setup;
    }

    /// Makes the player finish before the first of the script's files and steps, so that no secret
    /// has entered the machine.
    pub fn stop_once_set_up(&mut self) {
        self.end = self.placing_from(0);
    }

    /// Goes on from there, with a script that differs at most in its secrets and its steps.
    pub fn resume(&mut self, script: Script, tracked: Option<usize>) {
        (self.channels.console).watch_also(steps::awaited_texts(&script.steps));
        self.end = Phase::Step(script.steps.len());
        (self.script, self.tagger, self.outcome) = (script, Tagger { tracked }, None);
    }

    /// The set-up reseeds the guest's random generator from the CPU. This is for a CPU that has no
    /// random numbers to give.
    pub fn seed_through_setup(&mut self, seed: u64) {
        self.setup_command = format!("echo {seed} >/dev/urandom; {SETUP_COMMAND}");
    }

    /// The guest has cut its power. Wakes it if a step has asked for that, and fails otherwise.
    pub fn powered_down(
        &mut self,
        state: SleepState,
        machine: &mut dyn MachineControls,
    ) -> Result<(), String> {
        let step = match self.phase {
            Phase::Step(index) => self.script.steps.get(index),
            _ => None,
        };
        match (step.map(|it| &it.action), state) {
            (Some(Action::Suspend { asleep, .. }), _)
                if self.channels.awaited_sleep == Some(state) =>
            {
                self.channels.awaited_sleep = None;
                machine.sleep_and_wake(state, asleep.as_deref());
                Ok(())
            }
            (_, SleepState::Ram) => Err(format!(
                "{}: the guest suspended itself; write the step {{ suspend = \"ram\" }}, which also wakes it",
                self.phase_name()
            )),
            (_, SleepState::Disk) => Err(STOPPED.into()),
        }
    }

    /// From the first call on, the player outlasts its script, and also a step that fails.
    pub fn terminal(&mut self) -> &mut Terminal {
        self.terminal.get_or_insert_default()
    }

    pub fn is_in_step(&self) -> bool {
        self.phase != self.end
    }

    /// Adds a step to a script that has ended.
    pub fn append(&mut self, step: Step) {
        // A command that was given up on may have exited since.
        self.channels.agent.take_reply();
        self.channels.agent.take_exit_status();
        (self.channels.console).watch_for(steps::awaited_texts(std::slice::from_ref(&step)));
        self.script.steps.push(step);
        self.end = Phase::Step(self.script.steps.len());
    }

    /// Does everything that is due. It is safe to call at any time. Once the script has finished or
    /// failed, every call returns the same result.
    pub fn tick(&mut self, machine: &mut dyn MachineControls) -> PlayStatus {
        if let Some(outcome) = &self.outcome {
            return outcome.clone();
        }
        machine.step_wrote(self.transcript.take());
        let outcome = match self.play_on(machine) {
            Ok(StepStatus::Until(wake_ns)) => return PlayStatus::WakeAt(wake_ns),
            Ok(StepStatus::Finished) => PlayStatus::Done,
            Err(problem) => {
                self.end_step(machine, false);
                PlayStatus::Failed(format!("{}: {problem}", self.phase_name()))
            }
        };
        self.outcome.insert(outcome).clone()
    }

    pub fn agent_sent(&mut self, byte: u8, is_tainted: bool) {
        self.channels.agent.feed(byte, is_tainted);
        self.transcript.agent_wrote(self.channels.agent.take_said());
    }

    pub fn serial_sent(&mut self, byte: u8, is_tainted: bool) {
        self.channels.console.feed(byte, is_tainted);
        self.transcript.serial_sent(byte, is_tainted);
        if let Some(terminal) = &mut self.terminal {
            terminal.output.push(byte, is_tainted);
        }
    }

    pub fn frame_sent(&mut self, frame: &[u8], tags: &[u8]) {
        self.transcript.frame_sent(frame, tags);
        self.channels.network.guest_sent(frame, tags);
    }

    /// Returns the last few KiB of the serial console's output, with tainted bytes masked.
    pub fn console_tail(&self) -> Vec<u8> {
        self.channels.console.tail()
    }

    /// With a terminal, only a guest that is broken ends the play.
    fn play_on(&mut self, machine: &mut dyn MachineControls) -> Result<StepStatus, String> {
        let played = self.play(machine);
        let Some(terminal) = &mut self.terminal else {
            return played;
        };
        let wake_ns = terminal
            .feed(machine)
            .min(after(machine.now_ns(), IDLE_INTERVAL));
        let is_broken =
            self.channels.console.panic().is_some() || self.channels.agent.error().is_some();
        match (played, self.phase) {
            (Ok(StepStatus::Until(ns)), _) => return Ok(StepStatus::Until(ns.min(wake_ns))),
            (Ok(StepStatus::Finished), _) => {}
            (Err(problem), Phase::Step(index)) if !is_broken => {
                self.terminal().failure = Some(format!("{}: {problem}", self.phase_name()));
                self.end_step(machine, false);
                self.script.steps.truncate(index + 1);
                self.leave_phase();
                self.end = self.phase;
            }
            (Err(problem), _) => return Err(problem),
        }
        self.terminal().is_interrupted = false;
        Ok(StepStatus::Until(
            wake_ns.min(self.channels.network.poll(machine)),
        ))
    }

    fn play(&mut self, machine: &mut dyn MachineControls) -> Result<StepStatus, String> {
        let now_ns = machine.now_ns();
        if let Some(panic) = self.channels.console.panic() {
            let deadline_ns = *self
                .panic_deadline_ns
                .get_or_insert(after(now_ns, PANIC_GRACE));
            if panic == Panic::Begun && now_ns < deadline_ns {
                return Ok(StepStatus::Until(deadline_ns));
            }
            return Err("the guest's kernel panicked".into());
        }
        if let Some(error) = self.channels.agent.error() {
            return Err(error.into());
        }
        // Poll first so that steps see incoming data, and again below to send what they wrote.
        self.channels.network.poll(machine);
        while self.phase != self.end {
            if let StepStatus::Until(wake_ns) = self.advance_phase(machine)? {
                return Ok(StepStatus::Until(
                    wake_ns.min(self.channels.network.poll(machine)),
                ));
            }
            self.end_step(machine, true);
            self.leave_phase();
        }
        Ok(StepStatus::Finished)
    }

    fn advance_phase(&mut self, machine: &mut dyn MachineControls) -> Result<StepStatus, String> {
        let now_ns = machine.now_ns();
        if self.running.is_none() {
            self.running = self.begin_phase(machine)?.map(|activity| Running {
                activity,
                started_ns: now_ns,
            });
        }
        if self.terminal.as_ref().is_some_and(|it| it.is_interrupted) {
            return Err("it was interrupted".into());
        }
        let timeout = self.timeout();
        let Some(Running {
            activity,
            started_ns,
        }) = &mut self.running
        else {
            return Ok(StepStatus::Finished);
        };
        let StepStatus::Until(wake_ns) = activity.advance(machine, &mut self.channels)? else {
            return Ok(StepStatus::Finished);
        };
        let deadline_ns = after(*started_ns, timeout);
        if now_ns >= deadline_ns {
            if let Some(outcome) = activity.finish_at_timeout(machine, &mut self.channels) {
                return outcome;
            }
            let awaited = activity.awaited(&self.channels);
            return Err(format!(
                "timed out after {timeout:?} of guest time, waiting for {awaited}"
            ));
        }
        Ok(StepStatus::Until(wake_ns.min(deadline_ns)))
    }

    fn begin_phase(
        &mut self,
        machine: &mut dyn MachineControls,
    ) -> Result<Option<Box<dyn Activity>>, String> {
        let channels = &mut self.channels;
        match self.phase {
            Phase::Boot => Ok(Some(Box::new(Boot))),
            Phase::Setup => {
                channels.agent.run(
                    machine,
                    &Tagged::clean(self.setup_command.as_bytes()),
                    &Tagged::default(),
                    None,
                )?;
                Ok(Some(Box::new(RunCommand { status: 0 })))
            }
            Phase::PlaceFile(index) => {
                let (path, text) = &self.script.on_disk[index];
                channels
                    .agent
                    .place(machine, path, text.bytes.len() as u64)?;
                Ok(Some(Box::new(PlaceFile {
                    content: self.tagger.text(text),
                })))
            }
            Phase::Step(index) => {
                machine.step_begins(index);
                let step = &self.script.steps[index];
                self.transcript = Transcript::of(&step.action);
                let runs_command = matches!(
                    step.action,
                    Action::Run { .. } | Action::Kexec | Action::Suspend { .. }
                );
                if runs_command && channels.agent.is_busy() {
                    return Err(
                        "the command of an earlier step is still running; kill it first".into(),
                    );
                }
                if steps::is_input(step) {
                    machine.forget_screen();
                    channels
                        .console
                        .watch_for(steps::awaited_texts(&self.script.steps[index..]));
                }
                steps::begin((step, index), self.tagger, machine, channels)
            }
        }
    }

    fn end_step(&mut self, machine: &mut dyn MachineControls, has_succeeded: bool) {
        let exit_status = self.channels.agent.take_exit_status();
        if let Phase::Step(_) = self.phase {
            machine.step_ends(exit_status, has_succeeded);
        }
    }

    fn placing_from(&self, index: usize) -> Phase {
        match index < self.script.on_disk.len() {
            true => Phase::PlaceFile(index),
            false => Phase::Step(0),
        }
    }

    fn leave_phase(&mut self) {
        self.running = None;
        self.phase = match self.phase {
            Phase::Boot => Phase::Setup,
            Phase::Setup => self.placing_from(0),
            Phase::PlaceFile(index) => self.placing_from(index + 1),
            Phase::Step(index) => Phase::Step(index + 1),
        };
    }

    fn timeout(&self) -> Duration {
        match self.phase {
            Phase::Boot => BOOT_TIMEOUT,
            Phase::Setup | Phase::PlaceFile(_) => SETUP_TIMEOUT,
            Phase::Step(index) => match self.script.steps[index].action {
                Action::Sleep(_) => Duration::MAX,
                _ => self.script.steps[index].timeout,
            },
        }
    }

    fn phase_name(&self) -> String {
        match self.phase {
            Phase::Boot => "booting the guest".into(),
            Phase::Setup => "setting the guest up".into(),
            Phase::PlaceFile(index) => {
                format!("placing {} on the disk", self.script.on_disk[index].0)
            }
            Phase::Step(index) => match self.script.steps.get(index) {
                Some(step) => format!("step {} ({})", index + 1, step.label),
                None => "in the shell".into(),
            },
        }
    }
}
