//! Activities that wait for a reply from the agent: booting, running a command and placing a file.

use super::activity::{Activity, Channels, StepStatus, wrong_status};
use crate::agent::{DiskExtent, Reply};
use crate::clock::NEVER;
use crate::{MachineControls, Tagged};

pub struct Boot;

impl Activity for Boot {
    fn advance(
        &mut self,
        _: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<StepStatus, String> {
        Ok(match channels.agent.take_reply() {
            Some(Reply::Ready) => StepStatus::Finished,
            _ => StepStatus::Until(NEVER),
        })
    }

    fn awaited(&self, _: &Channels) -> String {
        "the guest's agent to report ready".into()
    }
}

pub struct RunCommand {
    pub status: i32,
}

impl Activity for RunCommand {
    fn advance(
        &mut self,
        _: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<StepStatus, String> {
        let Some(Reply::Exit(status)) = channels.agent.take_reply() else {
            return Ok(StepStatus::Until(NEVER));
        };
        let output = channels.agent.output();
        if status != self.status {
            return Err(output.explain(&wrong_status("the command", status, self.status)));
        }
        output.check().map(|()| StepStatus::Finished)
    }

    fn awaited(&self, channels: &Channels) -> String {
        channels.agent.output().explain("the command to exit")
    }
}

/// Writes a file's content directly into the disk blocks that the agent has allocated for it, so
/// that the secret starts out on the disk and nowhere in RAM.
pub struct PlaceFile {
    pub content: Tagged,
}

impl PlaceFile {
    fn write(
        &self,
        machine: &mut dyn MachineControls,
        extents: &[DiskExtent],
    ) -> Result<(), String> {
        let size = self.content.bytes.len();
        let mut written = 0;
        for extent in extents {
            let length = extent.length.min((size - written) as u64);
            if extent.offset.checked_add(length).is_none() {
                return Err(
                    "the guest's agent reported an invalid disk offset for the file".into(),
                );
            }
            let end = written + length as usize;
            if end > written {
                machine.write_root_disk(extent.offset, &self.content.part(written..end))?;
            }
            written = end;
        }
        if written < size {
            return Err(format!(
                "the disk blocks allocated for the file hold only {written} of its {size} bytes"
            ));
        }
        Ok(())
    }
}

impl Activity for PlaceFile {
    fn advance(
        &mut self,
        machine: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<StepStatus, String> {
        match channels.agent.take_reply() {
            Some(Reply::Extents(extents)) => {
                self.write(machine, &extents).map(|()| StepStatus::Finished)
            }
            Some(_) => Err(channels
                .agent
                .output()
                .explain("the guest could not create the file")),
            None => Ok(StepStatus::Until(NEVER)),
        }
    }

    fn awaited(&self, _: &Channels) -> String {
        "the guest to create the file".into()
    }
}
