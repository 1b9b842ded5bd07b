//! Steps that wait for the agent.

use super::{Activity, Channels, Status, wrong_status};
use crate::agent::{Extent, Reply};
use crate::clock::NEVER;
use crate::{Machine, Tagged};

pub struct Boot;

impl Activity for Boot {
    fn advance(&mut self, _: &mut dyn Machine, channels: &mut Channels) -> Result<Status, String> {
        Ok(match channels.agent.take_reply() {
            Some(Reply::Ready) => Status::Finished,
            _ => Status::Until(NEVER),
        })
    }

    fn awaited(&self, _: &Channels) -> String {
        "the guest's agent to report ready".into()
    }
}

pub struct Run {
    pub status: i32,
}

impl Activity for Run {
    fn advance(&mut self, _: &mut dyn Machine, channels: &mut Channels) -> Result<Status, String> {
        let Some(Reply::Exit(status)) = channels.agent.take_reply() else {
            return Ok(Status::Until(NEVER));
        };
        let output = channels.agent.output();
        if status != self.status {
            return Err(output.explain(&wrong_status("the command", status, self.status)));
        }
        output.check().map(|()| Status::Finished)
    }

    fn awaited(&self, channels: &Channels) -> String {
        channels.agent.output().explain("the command to exit")
    }
}

/// Writes a file's content into the blocks that the agent has made for it.
pub struct Place {
    pub content: Tagged,
}

impl Place {
    fn write(&self, machine: &mut dyn Machine, extents: &[Extent]) -> Result<(), String> {
        let size = self.content.bytes.len();
        let mut written = 0;
        for extent in extents {
            let length = extent.length.min((size - written) as u64);
            if extent.offset.checked_add(length).is_none() {
                return Err("the agent named blocks beyond any disk".into());
            }
            let end = written + length as usize;
            if end > written {
                machine.write_root_disk(extent.offset, &self.content.part(written..end))?;
            }
            written = end;
        }
        if written < size {
            return Err(format!(
                "the file's blocks hold only {written} of its {size} bytes"
            ));
        }
        Ok(())
    }
}

impl Activity for Place {
    fn advance(
        &mut self,
        machine: &mut dyn Machine,
        channels: &mut Channels,
    ) -> Result<Status, String> {
        match channels.agent.take_reply() {
            Some(Reply::Extents(extents)) => {
                self.write(machine, &extents).map(|()| Status::Finished)
            }
            Some(_) => Err(channels
                .agent
                .output()
                .explain("the guest could not make the file")),
            None => Ok(Status::Until(NEVER)),
        }
    }

    fn awaited(&self, _: &Channels) -> String {
        "the guest to make the file".into()
    }
}
