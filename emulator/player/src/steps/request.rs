//! The steps that use the network: HTTP requests, and raw data over TCP or UDP.

use std::time::Duration;

use super::activity::{Activity, Channels, StepStatus};
use crate::MachineControls;
use crate::clock::{NEVER, after};
use crate::http::Response;
use crate::network::{Client, Datagram};
use crate::output::{StepOutput, quoted};

/// After a complete response, the server gets this long to clean up and close the connection.
const CLOSE_GRACE: Duration = Duration::from_millis(100);

pub struct Http {
    client: Client,
    response: Response,
    output: StepOutput,
    grace_end_ns: Option<u64>,
}

impl Http {
    pub fn new(client: Client, output: StepOutput) -> Self {
        Self {
            client,
            response: Response::default(),
            output,
            grace_end_ns: None,
        }
    }
}

impl Activity for Http {
    fn advance(
        &mut self,
        machine: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<StepStatus, String> {
        let now_ns = machine.now_ns();
        let (wake_ns, reply) = self.client.advance(machine, &mut channels.network)?;
        self.response
            .feed(&reply, &mut self.output)
            .map_err(|problem| self.output.explain(&problem))?;

        let closed = self.client.has_whole_reply();
        if !self.response.is_complete(closed) {
            if closed {
                return Err(self
                    .output
                    .explain("the server closed the connection before its response was complete"));
            }
            return Ok(StepStatus::Until(wake_ns));
        }
        let grace_end_ns = *self.grace_end_ns.get_or_insert(after(now_ns, CLOSE_GRACE));
        if !self.client.guest_closed() && now_ns < grace_end_ns {
            return Ok(StepStatus::Until(grace_end_ns));
        }
        self.client.close(&mut channels.network, now_ns);
        let status = self.response.status();
        if status >= 400 && !self.output.has_expectation() {
            return Err(self
                .output
                .explain(&format!("the server answered with status {status}")));
        }
        self.output.check().map(|()| StepStatus::Finished)
    }

    fn awaited(&self, _: &Channels) -> String {
        self.client
            .obstacle()
            .unwrap_or_else(|| self.output.explain("the end of the response"))
    }
}

pub struct SendTcp {
    client: Client,
    output: StepOutput,
    grace_end_ns: Option<u64>,
}

impl SendTcp {
    pub fn new(client: Client, output: StepOutput) -> Self {
        Self {
            client,
            output,
            grace_end_ns: None,
        }
    }
}

impl Activity for SendTcp {
    fn advance(
        &mut self,
        machine: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<StepStatus, String> {
        let now_ns = machine.now_ns();
        let (wake_ns, reply) = self.client.advance(machine, &mut channels.network)?;
        self.output.feed_masked(&reply.bytes, &reply.masked);
        if self.client.is_delivered() && self.output.missing().is_none() {
            // The kernel acknowledges data before the server has decrypted it, or has refused the session.
            let grace_end_ns = *self.grace_end_ns.get_or_insert(after(now_ns, CLOSE_GRACE));
            if self.client.has_tls() && !self.client.guest_closed() && now_ns < grace_end_ns {
                return Ok(StepStatus::Until(grace_end_ns));
            }
            self.client.close(&mut channels.network, now_ns);
            return Ok(StepStatus::Finished);
        }
        if self.client.was_reset() {
            return Err(self.output.explain("the guest reset the connection"));
        }
        if self.client.has_whole_reply() {
            self.output.check()?;
        }
        Ok(StepStatus::Until(wake_ns))
    }

    fn awaited(&self, _: &Channels) -> String {
        self.client
            .obstacle()
            .unwrap_or_else(|| awaited_answer(&self.output))
    }
}

pub struct SendUdp {
    pub datagram: Datagram,
    pub output: StepOutput,
}

impl Activity for SendUdp {
    fn advance(
        &mut self,
        machine: &mut dyn MachineControls,
        channels: &mut Channels,
    ) -> Result<StepStatus, String> {
        let network = &mut channels.network;
        // Nothing wakes the player when the card accepts a frame, so deliver it before checking.
        network.poll(machine);
        self.datagram
            .receive(network, &mut |bytes| self.output.feed(bytes));
        if !self.datagram.is_delivered(network) || self.output.missing().is_some() {
            return Ok(StepStatus::Until(NEVER));
        }
        self.datagram.close(network);
        Ok(StepStatus::Finished)
    }

    fn awaited(&self, channels: &Channels) -> String {
        if self.datagram.is_delivered(&channels.network) {
            awaited_answer(&self.output)
        } else {
            "the guest's network card to take the datagram".into()
        }
    }
}

fn awaited_answer(output: &StepOutput) -> String {
    output.explain(&format!(
        "a reply that contains {}",
        quoted(output.missing().unwrap_or_default())
    ))
}
