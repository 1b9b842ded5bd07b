//! The Ethernet link between smoltcp and the guest's network card, which adds tags to frames.
//!
//! The link knows the tags of all the data that each local port sends. For an outgoing TCP segment,
//! the sequence number gives the payload's offset in that data, and so its tags. Retransmitted and
//! split segments are therefore tagged correctly too. In the same way, it notes which bytes of each
//! reply are tainted.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use smoltcp::phy::{self, DeviceCapabilities, Medium};
use smoltcp::time::Instant;
use smoltcp::wire::{
    EthernetFrame, EthernetProtocol, Icmpv4Packet, IpProtocol, Ipv4Packet, TcpPacket, TcpSeqNumber,
    UDP_HEADER_LEN, UdpPacket,
};

use super::peer::BUFFER_BYTES;
use crate::clock::NEVER;
use crate::{MachineControls, Tagged};

const MIN_FRAME_BYTES: usize = 60;
const MAX_FRAME_BYTES: usize = 1514;
/// Each direction queues this many frames. Further frames are dropped, as on a real link.
const MAX_QUEUED_FRAMES: usize = 1024;
const MIN_RETRY_NS: u64 = 100_000;
/// The size of the IP and UDP headers of the datagram that an ICMP error quotes.
const QUOTED_HEADER_BYTES: usize = 28;

/// All the data that one local port sends.
struct Stream {
    data: Tagged,
    first_sequence: TcpSeqNumber,
    /// True once the network card has accepted a frame of this stream.
    delivered: bool,
    /// The sequence number of the first byte of the reply that has not been read from the socket.
    next_unread: Option<u32>,
    /// The sequence numbers of the unread bytes that are tainted.
    tainted: BTreeSet<u32>,
}

struct Outgoing {
    frame: Tagged,
    port: Option<u16>,
}

#[derive(Default)]
pub struct Link {
    from_guest: VecDeque<Vec<u8>>,
    to_guest: VecDeque<Outgoing>,
    streams: BTreeMap<u16, Stream>,
    refused_since_ns: Option<u64>,
}

impl Link {
    pub fn guest_sent(&mut self, frame: &[u8], tags: &[u8]) {
        self.note_taint(frame, tags);
        if self.from_guest.len() < MAX_QUEUED_FRAMES {
            // Bytes beyond the largest frame size can only be padding or a checksum.
            self.from_guest
                .push_back(frame[..frame.len().min(MAX_FRAME_BYTES)].to_vec());
        }
    }

    fn note_taint(&mut self, frame: &[u8], tags: &[u8]) -> Option<()> {
        let ethernet = EthernetFrame::new_checked(frame).ok()?;
        (ethernet.ethertype() == EthernetProtocol::Ipv4).then_some(())?;
        let ip = Ipv4Packet::new_checked(ethernet.payload()).ok()?;
        (ip.next_header() == IpProtocol::Tcp).then_some(())?;
        let tcp = TcpPacket::new_checked(ip.payload()).ok()?;
        let stream = self.streams.get_mut(&tcp.dst_port())?;
        let first = (tcp.seq_number().0 as u32).wrapping_add(tcp.syn().into());
        let next_unread = match tcp.syn() {
            true => *stream.next_unread.get_or_insert(first),
            false => stream.next_unread?,
        };
        let start = tcp.payload().as_ptr().addr() - frame.as_ptr().addr();
        let tags = tags.iter().skip(start).take(tcp.payload().len());
        let tainted = (0..).zip(tags).filter(|&(_, &tag)| tag != 0);
        let numbers = tainted.map(|(at, _)| first.wrapping_add(at));
        // The socket accepts no byte beyond its buffer.
        let is_accepted = |number: &u32| number.wrapping_sub(next_unread) as usize <= BUFFER_BYTES;
        stream.tainted.extend(numbers.filter(is_accepted));
        Some(())
    }

    /// Takes the next bytes that were read from the socket of `port`, and adds whether each is tainted.
    pub fn with_taint(&mut self, port: u16, bytes: Vec<u8>) -> Vec<(u8, bool)> {
        let mut is_next_tainted = || {
            let stream = self.streams.get_mut(&port)?;
            let number = stream.next_unread?;
            stream.next_unread = Some(number.wrapping_add(1));
            Some(stream.tainted.remove(&number))
        };
        let pair = |byte| (byte, is_next_tainted().unwrap_or(true));
        bytes.into_iter().map(pair).collect()
    }

    pub fn extend_stream(&mut self, port: u16, more: &Tagged) {
        if let Some(stream) = self.streams.get_mut(&port) {
            stream.data.push(more);
        }
    }

    pub fn open_stream(&mut self, port: u16, data: Tagged) {
        let stream = Stream {
            data,
            first_sequence: TcpSeqNumber(0),
            delivered: false,
            next_unread: None,
            tainted: BTreeSet::new(),
        };
        self.streams.insert(port, stream);
    }

    pub fn close_stream(&mut self, port: u16) {
        self.streams.remove(&port);
    }

    pub fn has_stream(&self, port: u16) -> bool {
        self.streams.contains_key(&port)
    }

    pub fn has_delivered(&self, port: u16) -> bool {
        self.streams
            .get(&port)
            .is_some_and(|stream| stream.delivered)
    }

    /// Gives the network card as many frames as it accepts, and returns when to retry the rest.
    pub fn deliver(&mut self, machine: &mut dyn MachineControls) -> u64 {
        let now_ns = machine.now_ns();
        while let Some(Outgoing { frame, port }) = self.to_guest.front() {
            if !machine.receive_frame(frame) {
                // Back off, so that a long sleep stays cheap when the guest has stopped its card.
                let refused_for_ns = now_ns - *self.refused_since_ns.get_or_insert(now_ns);
                return now_ns.saturating_add(MIN_RETRY_NS.max(refused_for_ns / 4));
            }
            if let Some(stream) = port.and_then(|port| self.streams.get_mut(&port)) {
                stream.delivered = true;
            }
            self.to_guest.pop_front();
            self.refused_since_ns = None;
        }
        NEVER
    }

    fn enqueue(&mut self, mut bytes: Vec<u8>) {
        bytes.resize(bytes.len().max(MIN_FRAME_BYTES), 0);
        let mut frame = Tagged::clean(&bytes);
        let port = self.tag_payload(&mut frame);
        if self.to_guest.len() < MAX_QUEUED_FRAMES {
            self.to_guest.push_back(Outgoing { frame, port });
            self.refused_since_ns = None;
        }
    }

    /// Tags the payload of `frame`, and returns the local port of its stream. smoltcp built the
    /// frame, so it needs no validation.
    fn tag_payload(&mut self, frame: &mut Tagged) -> Option<u16> {
        let mut ethernet = EthernetFrame::new_unchecked(&mut frame.bytes[..]);
        if ethernet.ethertype() != EthernetProtocol::Ipv4 {
            return None;
        }
        let mut ip = Ipv4Packet::new_unchecked(ethernet.payload_mut());
        let end = EthernetFrame::<&[u8]>::header_len() + usize::from(ip.total_len());
        let (port, offset, length) = match ip.next_header() {
            IpProtocol::Tcp => {
                let tcp = TcpPacket::new_unchecked(&*ip.payload_mut());
                let stream = self.streams.get_mut(&tcp.src_port())?;
                if tcp.syn() {
                    stream.first_sequence = tcp.seq_number() + 1;
                }
                let offset = tcp.seq_number().0.wrapping_sub(stream.first_sequence.0) as u32;
                (tcp.src_port(), offset as usize, tcp.payload().len())
            }
            IpProtocol::Udp => {
                let udp = UdpPacket::new_unchecked(&*ip.payload_mut());
                (udp.src_port(), 0, usize::from(udp.len()) - UDP_HEADER_LEN)
            }
            IpProtocol::Icmp => {
                blank_quotation(ip.payload_mut());
                return None;
            }
            _ => return None,
        };
        let (data, sent) = (&self.streams.get(&port)?.data, offset..offset + length);
        frame.tags[end - length..end].copy_from_slice(data.tags.get(sent.clone())?);
        frame.offsets[end - length..end].copy_from_slice(&data.offsets[sent]);
        Some(port)
    }
}

/// Zeroes the payload that an ICMP error quotes from the guest's own datagram. Otherwise a secret
/// that the guest sent would come back to it without tags.
fn blank_quotation(icmp: &mut [u8]) {
    let mut icmp = Icmpv4Packet::new_unchecked(icmp);
    if let Some(quoted_payload) = icmp.data_mut().get_mut(QUOTED_HEADER_BYTES..) {
        quoted_payload.fill(0);
        icmp.fill_checksum();
    }
}

pub struct Received(Vec<u8>);
pub struct Transmitter<'a>(&'a mut Link);

impl phy::RxToken for Received {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(&self.0)
    }
}

impl phy::TxToken for Transmitter<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, write: F) -> R {
        let mut frame = vec![0; length];
        let result = write(&mut frame);
        self.0.enqueue(frame);
        result
    }
}

impl phy::Device for Link {
    type RxToken<'a> = Received;
    type TxToken<'a> = Transmitter<'a>;

    fn receive(&mut self, _: Instant) -> Option<(Received, Transmitter<'_>)> {
        Some((Received(self.from_guest.pop_front()?), Transmitter(self)))
    }

    fn transmit(&mut self, _: Instant) -> Option<Transmitter<'_>> {
        Some(Transmitter(self))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ethernet;
        capabilities.max_transmission_unit = MAX_FRAME_BYTES;
        capabilities
    }
}
