//! Sends one UDP datagram to the guest, and receives the replies.

use smoltcp::socket::udp::{PacketBuffer, PacketMetadata, Socket};

use super::peer::{BUFFER_BYTES, Endpoint, GUEST_ADDRESS, Network};
use crate::Tagged;

/// The largest payload that fits in one Ethernet frame.
const MAX_BYTES: usize = 1472;
const MAX_QUEUED_ANSWERS: usize = 256;

pub struct Datagram(Endpoint);

impl Datagram {
    pub fn send(network: &mut Network, data: Tagged, guest_port: u16) -> Result<Self, String> {
        if data.bytes.len() > MAX_BYTES {
            let length = data.bytes.len();
            return Err(format!(
                "the data has {length} bytes, but a UDP datagram holds at most {MAX_BYTES}; \
                 split the data between steps, or use TCP"
            ));
        }
        let buffer = |packets| {
            PacketBuffer::new(vec![PacketMetadata::EMPTY; packets], vec![0; BUFFER_BYTES])
        };
        let mut socket = Socket::new(buffer(MAX_QUEUED_ANSWERS), buffer(1));
        let port = network.open_stream(data.clone())?;
        socket
            .bind(port)
            .map_err(|error| format!("cannot use local port {port}: {error}"))?;
        socket
            .send_slice(&data.bytes, (GUEST_ADDRESS, guest_port))
            .map_err(|error| format!("cannot send to port {guest_port}: {error}"))?;
        Ok(Self(Endpoint {
            handle: network.sockets.add(socket),
            port,
        }))
    }

    pub fn is_delivered(&self, network: &Network) -> bool {
        network.link.has_delivered(self.0.port)
    }

    pub fn receive(&self, network: &mut Network, receive: &mut dyn FnMut(&[u8])) {
        let socket = network.sockets.get_mut::<Socket>(self.0.handle);
        while let Ok((answer, _)) = socket.recv() {
            receive(answer);
        }
    }

    pub fn close(&self, network: &mut Network) {
        network.remove(self.0);
    }
}
