//! The steps in which the guest's kernel stops and comes back: a suspend, and `kexec`.

use linger_scenario_format::script::SleepState;

use super::activity::{Activity, Channels, StepStatus};
use super::command::RunCommand;
use crate::agent::Reply;
use crate::clock::NEVER;
use crate::{MachineControls, Tagged};

/// The pipeline puts this program into a guest whose script needs it, with the kernel beside it.
const KEXEC_COMMAND: &str = "/usr/lib/linger/kexec/start";

fn run(
    command: &str,
    machine: &mut dyn MachineControls,
    channels: &mut Channels,
) -> Result<(), String> {
    (channels.agent).run(
        machine,
        &Tagged::clean(command.as_bytes()),
        &Tagged::default(),
        None,
    )
}

/// The command that suspends the guest returns once the guest is back.
pub struct Suspend(RunCommand);

impl Suspend {
    pub fn start(
        to: SleepState,
        machine: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<Self, String> {
        let command = match to {
            // Without `deep`, the kernel may only idle, with the power on.
            SleepState::Ram => "echo deep >/sys/power/mem_sleep && echo mem >/sys/power/state",
            SleepState::Disk => "echo disk >/sys/power/state",
        };
        channels.awaited_sleep = Some(to);
        run(command, machine, channels).map(|()| Self(RunCommand { status: 0 }))
    }
}

impl Activity for Suspend {
    fn advance(
        &mut self,
        machine: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<StepStatus, String> {
        let status = (self.0.advance(machine, channels)).map_err(|problem| {
            format!(
                "the guest's kernel refused to suspend, and `--verbose` shows its log: {problem}"
            )
        })?;
        match (status, channels.awaited_sleep) {
            (StepStatus::Finished, Some(_)) => Err("the guest went on without having slept".into()),
            (status, _) => Ok(status),
        }
    }

    fn awaited(&self, channels: &Channels) -> String {
        match channels.awaited_sleep {
            Some(_) => "the guest to fall asleep".into(),
            None => "the guest to wake".into(),
        }
    }
}

pub struct Kexec;

impl Kexec {
    pub fn start(
        machine: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<Self, String> {
        run(KEXEC_COMMAND, machine, channels)?;
        machine.expect_new_kernel();
        channels.agent.expect_restart();
        channels.network.drop_connections();
        Ok(Self)
    }
}

impl Activity for Kexec {
    fn advance(
        &mut self,
        _: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<StepStatus, String> {
        match channels.agent.take_reply() {
            None => Ok(StepStatus::Until(NEVER)),
            Some(Reply::Ready) => Ok(StepStatus::Finished),
            Some(_) => {
                Err((channels.agent.output()).explain("the guest could not start its kernel again"))
            }
        }
    }

    fn awaited(&self, _: &Channels) -> String {
        "the new kernel's agent to report ready".into()
    }
}
