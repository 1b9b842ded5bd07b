//! Collects what the guest writes during a step.

use linger_scenario_format::script::Action;
use smoltcp::wire::{
    EthernetFrame, EthernetProtocol, IpProtocol, Ipv4Packet, TcpPacket, UdpPacket,
};

use crate::output::shown;

/// Bytes from the guest, and a copy of them with `*` for each one that is tainted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Said {
    pub bytes: Vec<u8>,
    pub masked: Vec<u8>,
}

impl Said {
    pub fn push(&mut self, byte: u8, is_tainted: bool) {
        self.bytes.push(byte);
        self.masked.push(shown(byte, is_tainted));
    }

    pub fn append(&mut self, mut more: Self) {
        self.bytes.append(&mut more.bytes);
        self.masked.append(&mut more.masked);
    }

    /// Removes the first `count` bytes, or all if there are fewer, and returns them.
    pub fn take_first(&mut self, count: usize) -> Self {
        let count = count.min(self.bytes.len());
        Self {
            bytes: self.bytes.drain(..count).collect(),
            masked: self.masked.drain(..count).collect(),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Source {
    #[default]
    Nothing,
    Agent,
    /// The serial console, and also whatever a daemon writes to the agent.
    Console,
    /// The replies from this port of the guest.
    Port(u16),
}

#[derive(Default)]
pub struct Transcript {
    source: Source,
    said: Said,
    /// The peer's port of the TCP connection, and the sequence number of the first byte not yet seen.
    stream: Option<(u16, i32)>,
}

impl Transcript {
    pub fn of(action: &Action) -> Self {
        let source = match action {
            // The step itself passes on the reply, once it has decrypted it.
            _ if action.tls().is_some() => Source::Nothing,
            Action::Run { .. } | Action::Exec(_) | Action::Suspend { .. } => Source::Agent,
            Action::Http { port, .. } | Action::Send { port, .. } => Source::Port(*port),
            _ => Source::Console,
        };
        Self {
            source,
            ..Self::default()
        }
    }

    pub fn take(&mut self) -> Said {
        std::mem::take(&mut self.said)
    }

    pub fn agent_wrote(&mut self, said: Said) {
        if matches!(self.source, Source::Agent | Source::Console) {
            self.said.append(said);
        }
    }

    pub fn serial_sent(&mut self, byte: u8, is_tainted: bool) {
        if self.source == Source::Console {
            self.said.push(byte, is_tainted);
        }
    }

    pub fn frame_sent(&mut self, frame: &[u8], tags: &[u8]) {
        if let Some(payload) = self.new_payload(frame).filter(|it| !it.is_empty()) {
            let start = payload.as_ptr().addr() - frame.as_ptr().addr();
            for (&byte, at) in payload.iter().zip(start..) {
                self.said
                    .push(byte, tags.get(at).is_some_and(|&it| it != 0));
            }
        }
    }

    /// The part of a frame that continues the reply. A segment that is sent again has none.
    fn new_payload<'a>(&mut self, frame: &'a [u8]) -> Option<&'a [u8]> {
        let Source::Port(port) = self.source else {
            return None;
        };
        let frame = EthernetFrame::new_checked(frame).ok()?;
        (frame.ethertype() == EthernetProtocol::Ipv4).then_some(())?;
        let packet = Ipv4Packet::new_checked(frame.payload()).ok()?;
        if packet.next_header() == IpProtocol::Udp {
            let datagram = UdpPacket::new_checked(packet.payload()).ok()?;
            return (datagram.src_port() == port).then(|| datagram.payload());
        }
        (packet.next_header() == IpProtocol::Tcp).then_some(())?;
        let segment = TcpPacket::new_checked(packet.payload()).ok()?;
        (segment.src_port() == port).then_some(())?;
        let number = segment.seq_number().0;
        if segment.syn() {
            self.stream = Some((segment.dst_port(), number.wrapping_add(1)));
        }
        let (_, next) = self
            .stream
            .as_mut()
            .filter(|it| it.0 == segment.dst_port())?;
        let new = (segment.payload()).get(usize::try_from(next.wrapping_sub(number)).ok()?..)?;
        *next = next.wrapping_add(new.len() as i32);
        Some(new)
    }
}
