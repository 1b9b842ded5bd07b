//! Sends one request over TCP, with or without TLS, and receives the reply.

use super::{Connection, Network};
use crate::tls::Session;
use crate::{MachineControls, Said, Tagged};

pub struct Client {
    connection: Connection,
    tls: Option<Session>,
}

impl Client {
    pub fn plain(request: Tagged, guest_port: u16) -> Self {
        Self {
            connection: Connection::new(request, guest_port),
            tls: None,
        }
    }

    pub fn with_tls(mut session: Session, guest_port: u16) -> Self {
        Self {
            connection: Connection::new(session.outgoing(), guest_port),
            tls: Some(session),
        }
    }

    /// Sends and receives as far as is possible now. Gives when to call it again, and more of the reply.
    pub fn advance(
        &mut self,
        machine: &mut dyn MachineControls,
        network: &mut Network,
    ) -> Result<(u64, Said), String> {
        let (wake_ns, received) = self.connection.advance(network, machine.now_ns())?;
        let Some(tls) = &mut self.tls else {
            let mut reply = Said::default();
            (received.into_iter()).for_each(|(byte, is_tainted)| reply.push(byte, is_tainted));
            return Ok((wake_ns, reply));
        };
        let reply = tls.receive(received);
        // A handshake that fails has left keys in the guest too.
        tls.report_keys(machine)?;
        let (reply, outgoing) = (reply?, tls.outgoing());
        if tls.is_handshaking() && (tls.is_closed_by_server() || self.connection.guest_closed()) {
            return Err("the server closed the connection during the TLS handshake".into());
        }
        machine.note_ciphertext(&outgoing);
        self.connection.append(network, &outgoing);
        machine.step_wrote(reply.clone());
        Ok((wake_ns, reply))
    }

    /// Starts an orderly close, which the network completes in the background.
    pub fn close(&mut self, network: &mut Network, now_ns: u64) {
        // A server that has closed its socket would answer the alert with a reset.
        if let Some(tls) = self
            .tls
            .as_mut()
            .filter(|_| !self.connection.guest_closed())
        {
            self.connection.append(network, &tls.close());
        }
        self.connection.close(network, now_ns);
    }

    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub fn is_delivered(&self) -> bool {
        self.connection.is_acknowledged() && !self.is_handshaking()
    }

    /// Returns true if the reply can have no more bytes.
    pub fn has_whole_reply(&self) -> bool {
        self.guest_closed() || self.tls.as_ref().is_some_and(Session::is_closed_by_server)
    }

    pub fn guest_closed(&self) -> bool {
        self.connection.guest_closed()
    }

    pub fn was_reset(&self) -> bool {
        self.connection.was_reset()
    }

    /// If the request is not delivered yet, describes what is being waited for.
    pub fn obstacle(&self) -> Option<String> {
        let handshake = || "the server's part of the TLS handshake".into();
        (self.connection.obstacle()).or_else(|| self.is_handshaking().then(handshake))
    }

    fn is_handshaking(&self) -> bool {
        self.tls.as_ref().is_some_and(Session::is_handshaking)
    }
}
