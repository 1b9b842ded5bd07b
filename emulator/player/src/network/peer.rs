//! The player's TCP/IP stack, with its sockets.

use std::time::Duration;

use smoltcp::iface::{Config, Interface, SocketHandle, SocketSet};
use smoltcp::socket::tcp;
use smoltcp::time::Instant;
use smoltcp::wire::{EthernetAddress, IpCidr, Ipv4Address};

use super::link::Link;
use crate::clock::{NEVER, after};
use crate::{MachineControls, Tagged};

pub const GUEST_ADDRESS: Ipv4Address = Ipv4Address::new(10, 0, 2, 15);
const PEER_ADDRESS: Ipv4Address = Ipv4Address::new(10, 0, 2, 2);
const PEER_MAC: EthernetAddress = EthernetAddress([0x52, 0x55, 10, 0, 2, 2]);

const FIRST_LOCAL_PORT: u16 = 49152;
const LOCAL_PORT_COUNT: u16 = 16384;
pub(super) const BUFFER_BYTES: usize = 65535;
/// A closing connection is dropped if the guest has not acknowledged its FIN after this long.
pub(super) const CLOSE_TIMEOUT: Duration = Duration::from_secs(60);
/// Guest time must advance between polls, even when smoltcp asks to be polled immediately.
const MIN_POLL_INTERVAL: Duration = Duration::from_micros(50);

/// A socket and its local port, under which the link keeps the socket's tags.
#[derive(Clone, Copy)]
pub(super) struct Endpoint {
    pub(super) handle: SocketHandle,
    pub(super) port: u16,
}

pub struct Network {
    pub(super) interface: Interface,
    pub(super) sockets: SocketSet<'static>,
    pub(super) link: Link,
    /// Connections whose step has ended, each with the time at which to give up closing it.
    pub(super) closing: Vec<(Endpoint, u64)>,
    port_counter: u16,
    seed: u64,
}

impl Network {
    pub fn new(seed: u64) -> Self {
        let mut link = Link::default();
        let mut config = Config::new(PEER_MAC.into());
        config.random_seed = seed;
        let mut interface = Interface::new(config, &mut link, Instant::ZERO);
        interface
            .update_ip_addrs(|addresses| addresses.extend([IpCidr::new(PEER_ADDRESS.into(), 24)]));
        Self {
            interface,
            sockets: SocketSet::new(Vec::new()),
            link,
            closing: Vec::new(),
            port_counter: seed as u16,
            seed,
        }
    }

    /// Discards every connection and every queued frame, for a reboot.
    pub fn drop_connections(&mut self) {
        *self = Self {
            port_counter: self.port_counter,
            ..Self::new(self.seed.wrapping_add(1))
        };
    }

    pub fn guest_sent(&mut self, frame: &[u8], tags: &[u8]) {
        self.link.guest_sent(frame, tags);
    }

    /// Moves frames in both directions, and returns the time of the next poll.
    pub fn poll(&mut self, machine: &mut dyn MachineControls) -> u64 {
        let now_ns = machine.now_ns();
        let now = Instant::from_micros((now_ns / 1000) as i64);
        self.interface.poll(now, &mut self.link, &mut self.sockets);
        self.advance_closing(now_ns);
        let retry_ns = self.link.deliver(machine);
        let timer = self.interface.poll_at(now, &self.sockets);
        let timer_ns = timer.map_or(NEVER, |at| (at.total_micros() as u64).saturating_mul(1000));
        retry_ns.min(timer_ns.max(after(now_ns, MIN_POLL_INTERVAL)))
    }

    pub(super) fn advance_closing(&mut self, now_ns: u64) {
        for (endpoint, give_up_ns) in std::mem::take(&mut self.closing) {
            let socket = self.sockets.get_mut::<tcp::Socket>(endpoint.handle);
            drain(socket, &mut |_| ());
            let finished = match socket.state() {
                tcp::State::Closed => true,
                // Our FIN was acknowledged. The guest may keep its side open indefinitely.
                tcp::State::FinWait2 | tcp::State::TimeWait => false,
                _ => now_ns >= give_up_ns,
            };
            if finished {
                self.remove(endpoint);
            } else {
                self.closing.push((endpoint, give_up_ns));
            }
        }
    }

    /// Picks a free local port, and registers the `data` that it will send.
    pub(super) fn open_stream(&mut self, data: Tagged) -> Result<u16, String> {
        for _ in 0..LOCAL_PORT_COUNT {
            self.port_counter = self.port_counter.wrapping_add(1);
            let port = FIRST_LOCAL_PORT + self.port_counter % LOCAL_PORT_COUNT;
            if !self.link.has_stream(port) {
                self.link.open_stream(port, data);
                return Ok(port);
            }
        }
        Err(
            "no local port is free, because the guest has not closed its earlier connections"
                .into(),
        )
    }

    pub(super) fn remove(&mut self, endpoint: Endpoint) {
        self.sockets.remove(endpoint.handle);
        self.link.close_stream(endpoint.port);
    }
}

pub(super) fn drain(socket: &mut tcp::Socket, receive: &mut dyn FnMut(&[u8])) {
    while socket.can_recv() {
        let _ = socket.recv(|bytes| (bytes.len(), receive(bytes)));
    }
}
