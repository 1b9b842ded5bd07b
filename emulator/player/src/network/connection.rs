//! A TCP connection to the guest that sends tagged bytes, and receives the reply with its taint.

use std::time::Duration;

use smoltcp::socket::tcp::{Socket, SocketBuffer, State};

use super::peer::{BUFFER_BYTES, CLOSE_TIMEOUT, Endpoint, GUEST_ADDRESS, Network, drain};
use crate::Tagged;
use crate::clock::{NEVER, after};

/// The server may still be starting, so a refused connection is tried again after this delay.
const RETRY_DELAY: Duration = Duration::from_millis(100);

pub struct Connection {
    data: Tagged,
    guest_port: u16,
    endpoint: Option<Endpoint>,
    retry_ns: u64,
    refusals: u64,
    established: bool,
    queued: usize,
    acknowledged: bool,
    guest_closed: bool,
    was_reset: bool,
}

impl Connection {
    pub fn new(data: Tagged, guest_port: u16) -> Self {
        Self {
            data,
            guest_port,
            endpoint: None,
            retry_ns: 0,
            refusals: 0,
            established: false,
            queued: 0,
            acknowledged: false,
            guest_closed: false,
            was_reset: false,
        }
    }

    /// Connects, sends and receives as far as is possible now. Returns when to call it again, and
    /// each new byte from the guest with whether it is tainted.
    pub fn advance(
        &mut self,
        network: &mut Network,
        now_ns: u64,
    ) -> Result<(u64, Vec<(u8, bool)>), String> {
        let endpoint = match self.endpoint {
            Some(endpoint) => endpoint,
            None if now_ns < self.retry_ns => return Ok((self.retry_ns, Vec::new())),
            None => self.connect(network)?,
        };
        self.endpoint = Some(endpoint);
        let socket = network.sockets.get_mut::<Socket>(endpoint.handle);
        match socket.state() {
            State::SynSent | State::SynReceived => return Ok((NEVER, Vec::new())),
            State::Closed if !self.established && !socket.can_recv() => {
                network.remove(endpoint);
                self.endpoint = None;
                self.refusals += 1;
                self.retry_ns = after(now_ns, RETRY_DELAY);
                return Ok((self.retry_ns, Vec::new()));
            }
            _ => self.established = true,
        }
        self.queue(socket);
        let mut bytes = Vec::new();
        drain(socket, &mut |more| bytes.extend_from_slice(more));
        self.guest_closed = !socket.may_recv();
        self.was_reset = socket.state() == State::Closed;
        Ok((NEVER, network.link.with_taint(endpoint.port, bytes)))
    }

    /// Sends more data after that which was given so far.
    pub fn append(&mut self, network: &mut Network, more: &Tagged) {
        self.data.push(more);
        if let Some(endpoint) = self.endpoint {
            network.link.extend_stream(endpoint.port, more);
            self.queue(network.sockets.get_mut(endpoint.handle));
        }
    }

    fn queue(&mut self, socket: &mut Socket) {
        self.queued += socket
            .send_slice(&self.data.bytes[self.queued..])
            .unwrap_or(0);
        self.acknowledged = self.queued == self.data.bytes.len() && socket.send_queue() == 0;
    }

    fn connect(&self, network: &mut Network) -> Result<Endpoint, String> {
        let buffer = || SocketBuffer::new(vec![0; BUFFER_BYTES]);
        let mut socket = Socket::new(buffer(), buffer());
        socket.set_nagle_enabled(false);
        socket.set_ack_delay(None);
        let port = network.open_stream(self.data.clone())?;
        socket
            .connect(
                network.interface.context(),
                (GUEST_ADDRESS, self.guest_port),
                port,
            )
            .map_err(|error| format!("cannot connect to port {}: {error}", self.guest_port))?;
        Ok(Endpoint {
            handle: network.sockets.add(socket),
            port,
        })
    }

    /// Starts an orderly close, which the network completes in the background.
    pub fn close(&mut self, network: &mut Network, now_ns: u64) {
        if let Some(endpoint) = self.endpoint.take() {
            network.sockets.get_mut::<Socket>(endpoint.handle).close();
            network
                .closing
                .push((endpoint, after(now_ns, CLOSE_TIMEOUT)));
        }
    }

    pub fn is_acknowledged(&self) -> bool {
        self.acknowledged
    }

    /// Returns true if the guest will send no more data.
    pub fn guest_closed(&self) -> bool {
        self.guest_closed
    }

    pub fn was_reset(&self) -> bool {
        self.was_reset
    }

    /// If the data is not delivered yet, describes what is being waited for, for a timeout message.
    pub fn obstacle(&self) -> Option<String> {
        let port = self.guest_port;
        match (self.established, self.refusals) {
            (false, 0) => Some(format!("a connection to port {port}, which did not answer")),
            (false, _) => Some(format!("a connection to port {port}, which refused it")),
            (true, _) if self.acknowledged => None,
            (true, _) => Some(format!("port {port} to acknowledge the data")),
        }
    }
}
