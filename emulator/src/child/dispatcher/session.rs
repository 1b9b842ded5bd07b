//! Runs the player on the machine's clock, and tells it what the guest sends.

use std::path::PathBuf;

use linger_introspection::Kernel;
use linger_observers::Event;
use linger_player::{PlayStatus, Player};
use linger_records::Direction;
use linger_scenario_format::CpuModel;
use linger_scenario_format::script::SleepState;

use super::boot::{self, BootOutput};
use super::controls::Controls;
use super::ending;
use super::pauses::Pauses;
use super::play::Play;
use super::trunk;
use crate::child::machine::{Devices, Machine};
use crate::child::qemu::{CodeSite, Qemu};
use crate::child::reporter::{Reporter, exit};
use crate::child::snapshots::FollowedSecret;
use crate::job::Job;
use crate::protocol::{Purpose, Request, Tracked};

/// How much guest time the player takes to react to the guest.
const REACTION_NS: u64 = 50_000;

/// All that a session needs and that can be made before QEMU has built its machine.
pub struct Preparation {
    pub qemu: Qemu,
    pub request: Request,
    pub kernel: Kernel,
    pub devices: Devices,
    pub reporter: Reporter,
}

pub struct Session {
    pub play: Play,
    pub(super) player: Player,
    /// This is set if the parent steers the play.
    pub(super) pauses: Option<Pauses>,
    /// The folder of the saved machine. There is none for a boot.
    from: Option<PathBuf>,
    goal: Goal,
    /// What the guest has sent so far, if the machine is going to be saved.
    boot_output: Option<BootOutput>,
    secret_is_born_in_guest: bool,
}

/// What follows once the player is done.
enum Goal {
    Report,
    SaveIn(PathBuf),
    Branch,
}

fn followed<'a>(job: &'a Job, tracked: Option<&'a Tracked>) -> Option<FollowedSecret<'a>> {
    tracked.map(|tracked| FollowedSecret {
        secret: tracked.secret(job),
        is_born_in_guest: tracked.index_in_script().is_none(),
        traced: match tracked {
            Tracked::Traced(orders) => Some(orders),
            _ => None,
        },
    })
}

impl Session {
    pub fn new(request: Request, kernel: Kernel, machine: Machine, reporter: Reporter) -> Self {
        let Request { job, purpose } = request;
        let is_live = matches!(purpose, Purpose::Live { .. });
        let pauses = (is_live || matches!(purpose, Purpose::Converse { .. })).then(Pauses::default);
        let (from, goal, tracked, is_first_play) = match purpose {
            Purpose::Boot(to) => (None, Goal::SaveIn(to), None, false),
            Purpose::Install { from, to } => (Some(from), Goal::SaveIn(to), None, false),
            Purpose::Trunk(from) => (Some(from), Goal::Branch, None, false),
            Purpose::CheckReading(from) => {
                (Some(from), Goal::Report, Some(Tracked::InScript(0)), true)
            }
            Purpose::Live { from, tracked } => (Some(from), Goal::Report, tracked, true),
            Purpose::Converse { from, tracked } => (Some(from), Goal::Report, tracked, false),
            Purpose::Play {
                from,
                tracked,
                is_first,
            } => (Some(from), Goal::Report, tracked, is_first),
        };
        let followed = followed(&job, tracked.as_ref());
        let secret_is_born_in_guest = followed.is_some_and(|it| it.is_born_in_guest);
        let followed = (followed, is_first_play);
        let mut play = Play::new(&job, followed, kernel.into(), machine, reporter);
        play.makes_rows = is_live || pauses.is_none();
        let index_in_script = tracked.as_ref().and_then(Tracked::index_in_script);
        let mut player = Player::new(job.script, index_in_script, job.seed);
        if job.hardware.machine.cpu == CpuModel::Sse2 {
            player.seed_through_setup(job.seed);
        }
        if is_live {
            player.terminal();
        }
        if let Goal::Branch = goal {
            player.stop_once_set_up();
        }
        Self {
            play,
            pauses,
            player,
            boot_output: from.is_none().then(BootOutput::default),
            from,
            goal,
            secret_is_born_in_guest,
        }
    }

    /// Returns only in a branch, which then plays what the parent has asked of it.
    fn branch(&mut self) {
        // A fault in a module's start belongs to the observers of one play.
        if self.play.observers.kefence.has_faults() {
            exit(0);
        }
        let (request, reporter) = trunk::branch(self.play.machine.qemu, &mut self.play.reporter);
        let Request { job, purpose } = request;
        let Purpose::Play {
            tracked, is_first, ..
        } = purpose
        else {
            unreachable!("only a play is a branch");
        };
        let followed = followed(&job, tracked.as_ref());
        self.goal = Goal::Report;
        self.secret_is_born_in_guest = followed.is_some_and(|it| it.is_born_in_guest);
        if let Err(problem) = self.play.follow(&job, (followed, is_first), reporter) {
            self.end(Some(problem));
        }
        (self.player).resume(
            job.script,
            tracked.as_ref().and_then(Tracked::index_in_script),
        );
    }

    /// Must be called before the machine first runs.
    pub fn begin(&mut self) {
        let Some(from) = &self.from else {
            return self.player.stop_once_booted();
        };
        let begun = boot::restore(from, &mut self.play.machine, &mut self.player)
            .map(|output| self.boot_output = matches!(self.goal, Goal::SaveIn(_)).then_some(output))
            .map_err(|error| format!("cannot restore the booted machine: {error}"))
            .and_then(|()| self.play.handle_waiting_notices())
            .and_then(|()| self.play.announce(Event::PlayBegan, CodeSite::NONE));
        self.play.skip_kernel_log();
        self.play.prepare_for_births();
        // A watchpoint needs this. It flushes the TLB, which the guest could notice later on.
        if self.pauses.is_some() {
            (self.play.machine.qemu.probed_pages_changed)();
        }
        if let Err(problem) = begun {
            ending::end(&mut self.play, Some(problem), self.player.console_tail());
        }
    }

    /// Lets the player do all that is due. QEMU calls this between translated blocks.
    pub fn tick(&mut self) {
        self.pause_if_due();
        // A program declares its secret in the middle of a block, where tracking cannot start.
        if self.secret_is_born_in_guest
            && !self.play.tracker.is_on
            && let Err(problem) = self.play.begin_tracking()
        {
            self.end(Some(problem));
        }
        self.play.hear_clock();
        let Play {
            machine, tracker, ..
        } = &mut self.play;
        for cpu in machine.cpus.all() {
            let position = machine.qemu.position_at(cpu, CodeSite::NONE);
            (tracker.recorder.journal).end_changed_register_flows(&machine.stopped(cpu, position));
        }
        let mut controls = Controls {
            play: &mut self.play,
        };
        let ended = match self.player.tick(&mut controls) {
            PlayStatus::WakeAt(ns) => return (self.play.machine.qemu.wake_at)(ns),
            PlayStatus::Failed(problem) => Err(problem),
            PlayStatus::Done if self.pauses.is_some() => Ok(()),
            PlayStatus::Done => match (&self.goal, &self.boot_output) {
                (Goal::SaveIn(folder), Some(output)) => {
                    boot::save(folder, &mut self.play.machine, output)
                        .map_err(|error| format!("cannot save the booted machine: {error}"))
                }
                (Goal::Branch, _) => {
                    self.branch();
                    return self.tick();
                }
                _ => ending::check_nothing_was_missed(&mut self.play),
            },
        };
        self.end(ended.err())
    }

    pub fn powered_down(&mut self, state: SleepState) {
        let mut controls = Controls {
            play: &mut self.play,
        };
        if let Err(problem) = self.player.powered_down(state, &mut controls) {
            self.end(Some(problem));
        }
    }

    pub fn frame_sent(&mut self, frame: &[u8], tags: &[u8]) {
        let ns = self.play.machine.now_ns();
        self.play.reporter.packet(ns, Direction::Out, frame, tags);
        self.player.frame_sent(frame, tags);
        self.wake_player();
    }

    pub fn serial_sent(&mut self, byte: u8) {
        let is_tainted = self.play.tracker.take_outgoing_tag(&mut self.play.machine);
        if let Some(output) = &mut self.boot_output {
            output.serial_sent(byte);
        }
        self.player.serial_sent(byte, is_tainted);
        self.wake_player();
    }

    pub fn agent_sent(&mut self, byte: u8) {
        let is_tainted = self.play.tracker.take_outgoing_tag(&mut self.play.machine);
        // The player of a later play awaits only the agent's first message.
        if let Some(output) = self.boot_output.as_mut().filter(|_| self.from.is_none()) {
            output.agent_sent(byte);
        }
        self.play.note_agent();
        self.player.agent_sent(byte, is_tainted);
        self.wake_player();
    }

    pub(super) fn wake_player(&self) {
        let machine = &self.play.machine;
        (machine.qemu.wake_at)(machine.now_ns() + REACTION_NS);
    }

    /// Ends the play. `problem` is why it has failed, if it has. A parent that steers the play may
    /// go on looking at the machine.
    pub fn end(&mut self, problem: Option<String>) -> ! {
        while let Some(pauses) = &mut self.pauses {
            pauses.ending = Some(problem.clone().map_or(Ok(()), Err));
            self.pause();
        }
        ending::end(&mut self.play, problem, self.player.console_tail())
    }
}
