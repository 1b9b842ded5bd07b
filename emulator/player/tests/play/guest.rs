//! A mock machine: a scripted agent, consoles that record, and a second smoltcp as the guest.

use std::collections::{BTreeMap, VecDeque};
use std::io::{Read, Write};
use std::sync::Arc;

use linger_player::{MachineControls, PlayStatus, Player, SessionKey, Tagged, Written};
use linger_scenario_format::script::{Exec, Moment, Script};
use linger_taint_engine::offset::Offset;
use linger_taint_engine::tag;
use rustls::{ConnectionTrafficSecrets, ServerConfig, ServerConnection};
use smoltcp::iface::{Config, Interface, SocketHandle, SocketSet};
use smoltcp::phy::{self, DeviceCapabilities, Medium};
use smoltcp::socket::{tcp, udp};
use smoltcp::time::Instant;
use smoltcp::wire::{EthernetAddress, IpCidr, Ipv4Address};

pub const MS: u64 = 1_000_000;
pub const PORT: u16 = 80;
const LATENCY_NS: u64 = 50_000;

pub fn message(kind: u32, payload: &[u8]) -> Vec<u8> {
    [
        &kind.to_le_bytes(),
        &(payload.len() as u32).to_le_bytes(),
        payload,
    ]
    .concat()
}

#[derive(Default)]
struct Nic {
    ring: VecDeque<Vec<u8>>,
    sent: Vec<Vec<u8>>,
}

struct Received(Vec<u8>);
struct Sender<'a>(&'a mut Vec<Vec<u8>>);

impl phy::RxToken for Received {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(&self.0)
    }
}

impl phy::TxToken for Sender<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, write: F) -> R {
        self.0.push(vec![0; length]);
        write(self.0.last_mut().unwrap())
    }
}

impl phy::Device for Nic {
    type RxToken<'a> = Received;
    type TxToken<'a> = Sender<'a>;

    fn receive(&mut self, _: Instant) -> Option<(Received, Sender<'_>)> {
        Some((Received(self.ring.pop_front()?), Sender(&mut self.sent)))
    }

    fn transmit(&mut self, _: Instant) -> Option<Sender<'_>> {
        Some(Sender(&mut self.sent))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ethernet;
        capabilities.max_transmission_unit = 700;
        capabilities
    }
}

/// How the guest behaves.
#[derive(Default)]
pub struct Behaviour {
    pub never_boots: bool,
    /// What the agent sends for each request after the set-up.
    pub agent_replies: VecDeque<Vec<u8>>,
    /// What the serial console prints, and when.
    pub prints: VecDeque<(u64, Vec<u8>)>,
    pub listens_from_ns: u64,
    /// The server sends this once a request ends in `.` or a blank line, and then closes.
    pub response: Option<Vec<u8>>,
    /// The server sends this once it has received anything, and then closes.
    pub greeting: Option<Vec<u8>>,
    /// If this is set, the server speaks TLS.
    pub tls: Option<Arc<ServerConfig>>,
    /// Which of the frames that reach the ring is lost.
    pub lost_frame: Option<usize>,
    /// The guest sends this to a closed port of the peer when it boots.
    pub stray_datagram: Option<Vec<u8>>,
}

/// What the player did.
#[derive(Debug, Default, PartialEq)]
pub struct Record {
    pub now_ns: u64,
    pub ticks: usize,
    pub steps: Vec<usize>,
    pub frames: Vec<Tagged>,
    pub requests: Vec<u8>,
    pub connections_closed: usize,
    pub to_agent: Vec<Tagged>,
    pub serial: Vec<(u8, u8)>,
    pub keys: Vec<(u16, bool, u8)>,
    pub disk: Vec<(u64, Tagged)>,
    pub snapshots: Vec<(String, u64)>,
    pub output: Vec<u8>,
    pub session_keys: Vec<SessionKey>,
    /// The keys with which the server has received and sent, if its settings let them out.
    pub traffic_keys: Vec<Vec<u8>>,
}

struct Guest {
    behaviour: Behaviour,
    record: Record,
    from_agent: Vec<u8>,
    serial_fifo: Option<u8>,
    cells: Vec<u8>,
    nic: Nic,
    interface: Interface,
    sockets: SocketSet<'static>,
    servers: Vec<SocketHandle>,
    sessions: BTreeMap<SocketHandle, ServerConnection>,
    echo: SocketHandle,
}

/// Plays `script`, tracking its first secret.
pub fn play(script: Script, behaviour: Behaviour) -> (Result<(), String>, Record) {
    let mut player = Player::new(script, Some(0), 7);
    let mut guest = Guest::new(behaviour);
    loop {
        let progress = player.tick(&mut guest);
        guest.record.ticks += 1;
        match progress {
            PlayStatus::WakeAt(wake_ns) => guest.run_until(wake_ns, &mut player),
            PlayStatus::Done => return (Ok(()), guest.record),
            PlayStatus::Failed(message) => return (Err(message), guest.record),
        }
        assert!(guest.record.ticks < 100_000, "the player spins");
    }
}

impl Guest {
    fn new(behaviour: Behaviour) -> Self {
        let mut nic = Nic::default();
        let config = Config::new(EthernetAddress([0x52, 0x54, 0, 0x12, 0x34, 0x56]).into());
        let mut interface = Interface::new(config, &mut nic, Instant::ZERO);
        interface.update_ip_addrs(|addresses| {
            addresses.extend([IpCidr::new(Ipv4Address::new(10, 0, 2, 15).into(), 24)])
        });
        let buffer = || udp::PacketBuffer::new(vec![udp::PacketMetadata::EMPTY; 4], vec![0; 4096]);
        let mut echo = udp::Socket::new(buffer(), buffer());
        echo.bind(PORT).unwrap();
        if let Some(datagram) = &behaviour.stray_datagram {
            echo.send_slice(datagram, (Ipv4Address::new(10, 0, 2, 2), 514))
                .unwrap();
        }
        let mut sockets = SocketSet::new(Vec::new());
        Self {
            from_agent: if behaviour.never_boots {
                Vec::new()
            } else {
                message(1, &[])
            },
            behaviour,
            record: Record::default(),
            serial_fifo: None,
            cells: Vec::new(),
            nic,
            interface,
            echo: sockets.add(echo),
            sockets,
            servers: Vec::new(),
            sessions: BTreeMap::new(),
        }
    }

    /// Lets guest time pass, but stops early if the guest sends something.
    fn run_until(&mut self, wake_ns: u64, player: &mut Player) {
        assert!(wake_ns > self.record.now_ns);
        self.serve();
        let mut spoke = !self.from_agent.is_empty() || !self.nic.sent.is_empty();
        // The real control device also delivers one byte at a time.
        self.from_agent
            .drain(..)
            .for_each(|byte| player.agent_sent(byte, false));
        self.nic
            .sent
            .drain(..)
            .for_each(|frame| player.frame_sent(&frame, &[]));
        let now_ns = self.record.now_ns;
        if let Some((_, text)) = self
            .behaviour
            .prints
            .pop_front_if(|(at_ns, _)| *at_ns <= now_ns)
        {
            text.into_iter()
                .for_each(|byte| player.serial_sent(byte, false));
            spoke = true;
        }
        let print_ns = self
            .behaviour
            .prints
            .front()
            .map_or(u64::MAX, |print| print.0);
        self.record.now_ns = wake_ns.min(if spoke { now_ns + LATENCY_NS } else { print_ns });
    }

    fn serve(&mut self) {
        let listening = self
            .servers
            .iter()
            .any(|&server| self.sockets.get::<tcp::Socket>(server).is_listening());
        if !listening && self.record.now_ns >= self.behaviour.listens_from_ns {
            let buffer = || tcp::SocketBuffer::new(vec![0; 8192]);
            let mut server = tcp::Socket::new(buffer(), buffer());
            server.set_ack_delay(None);
            server.listen(PORT).unwrap();
            self.servers.push(self.sockets.add(server));
        }
        let now = Instant::from_micros((self.record.now_ns / 1000) as i64);
        self.interface.poll(now, &mut self.nic, &mut self.sockets);
        for handle in self.servers.clone() {
            self.serve_tls(handle);
            let server = self.sockets.get_mut::<tcp::Socket>(handle);
            while server.can_recv() {
                let requests = &mut self.record.requests;
                server
                    .recv(|bytes| (bytes.len(), requests.extend_from_slice(bytes)))
                    .unwrap();
                let whole = requests.ends_with(b".") || requests.ends_with(b"\r\n\r\n");
                let response = self.behaviour.response.as_ref().filter(|_| whole);
                if let Some(response) = response.or(self.behaviour.greeting.as_ref()) {
                    server.send_slice(response).unwrap();
                    server.close();
                }
            }
            if server.state() == tcp::State::CloseWait {
                self.record.connections_closed += 1;
                server.close();
            }
        }
        let echo = self.sockets.get_mut::<udp::Socket>(self.echo);
        if let Ok((datagram, sender)) = echo.recv() {
            let answer = datagram.to_ascii_uppercase();
            echo.send_slice(&answer, sender).unwrap();
        }
        self.interface.poll(now, &mut self.nic, &mut self.sockets);
    }

    fn serve_tls(&mut self, handle: SocketHandle) {
        let socket = self.sockets.get_mut::<tcp::Socket>(handle);
        while let Some(config) = self.behaviour.tls.as_ref().filter(|_| socket.can_recv()) {
            let session = (self.sessions.entry(handle))
                .or_insert_with(|| ServerConnection::new(config.clone()).unwrap());
            let read = |bytes: &mut [u8]| (session.read_tls(&mut &*bytes).unwrap(), ());
            socket.recv(read).unwrap();
            let is_sound = session.process_new_packets().is_ok();
            let before = self.record.requests.len();
            _ = session.reader().read_to_end(&mut self.record.requests);
            let is_whole = self.record.requests[before..].ends_with(b".");
            if let Some(response) = self.behaviour.response.as_ref().filter(|_| is_whole) {
                session.writer().write_all(response).unwrap();
                session.send_close_notify();
            }
            let mut bytes = Vec::new();
            while session.wants_write() {
                session.write_tls(&mut bytes).unwrap();
            }
            _ = socket.send_slice(&bytes);
            if is_whole || !is_sound {
                socket.close();
                let secrets = self
                    .sessions
                    .remove(&handle)
                    .unwrap()
                    .dangerous_extract_secrets();
                let both = secrets.into_iter().flat_map(|it| [it.rx.1, it.tx.1]);
                self.record.traffic_keys.extend(both.map(|it| match it {
                    ConnectionTrafficSecrets::Aes128Gcm { key, .. } => key.as_ref().to_vec(),
                    _ => panic!("the player offers AES-128 first"),
                }));
            }
        }
    }
}

impl MachineControls for Guest {
    fn now_ns(&self) -> u64 {
        self.record.now_ns
    }

    fn step_begins(&mut self, index: usize) {
        self.record.steps.push(index);
    }

    fn step_wrote(&mut self, said: linger_player::Said) {
        self.record.output.extend(said.masked);
    }

    fn search_for_key(&mut self, _: &str, key: SessionKey) {
        self.record.session_keys.push(key);
    }

    fn step_ends(&mut self, _: Option<i32>, _: bool) {}

    fn receive_frame(&mut self, frame: &Tagged) -> bool {
        if self.nic.ring.len() >= 2 {
            return false;
        }
        if self.behaviour.lost_frame != Some(self.record.frames.len()) {
            self.nic.ring.push_back(frame.bytes.clone());
        }
        self.record.frames.push(frame.clone());
        true
    }

    /// Refuses each byte once.
    fn receive_serial(&mut self, byte: u8, (tag, offset): (u8, Offset)) -> bool {
        if self.serial_fifo.take().is_none() {
            self.serial_fifo = Some(byte);
            return false;
        }
        assert_eq!(offset.exact().map_or(0, tag::of_position), tag);
        self.record.serial.push((byte, tag));
        true
    }

    /// Draws a star for each key release.
    fn key(&mut self, scancode: u16, down: bool, (tag, offset): (u8, Offset)) {
        assert_eq!(offset.exact().map_or(0, tag::of_position), tag);
        self.record.keys.push((scancode, down, tag));
        self.cells.extend((!down).then_some(b'*'));
    }

    fn send_to_agent(&mut self, request: &Tagged) {
        let reply = match self.record.to_agent.len() {
            0 => message(4, &[0; 4]),
            _ => self.behaviour.agent_replies.pop_front().unwrap_or_default(),
        };
        self.from_agent.extend(reply);
        self.record.to_agent.push(request.clone());
    }

    fn write_root_disk(&mut self, offset: u64, data: &Tagged) -> Result<(), String> {
        self.record.disk.push((offset, data.clone()));
        Ok(())
    }

    fn drawn_cells(&self) -> Vec<u8> {
        self.cells.clone()
    }

    fn forget_screen(&mut self) {
        self.cells.fill(0);
    }

    fn snapshot(&mut self, name: &str) {
        self.record
            .snapshots
            .push((name.into(), self.record.now_ns));
    }

    fn arm_snapshot(&mut self, _: &str, moment: &Moment) -> Result<(), String> {
        Err(format!("the kernel has no function {}", moment.symbol))
    }

    fn follow_program(&mut self, _: &Exec) -> Result<(), String> {
        Err("this machine runs no programs".into())
    }

    fn program_wrote(&mut self, _: Written) {}

    fn program_is_alive(&self) -> bool {
        false
    }

    fn program_ended(&mut self) -> Result<(), String> {
        Ok(())
    }

    fn reset(&mut self) {
        self.from_agent = message(1, &[]);
    }

    fn expect_new_kernel(&mut self) {}

    fn sleep_and_wake(
        &mut self,
        _: linger_scenario_format::script::SleepState,
        snapshot: Option<&str>,
    ) {
        snapshot.into_iter().for_each(|name| self.snapshot(name));
    }
}
