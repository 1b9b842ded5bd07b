//! One TLS session, which sends one buffer and receives the reply.
//!
//! Each cipher on offer XORs the plaintext with a key stream. So a byte of the ciphertext gets the tag
//! of its byte of the plaintext, and the guest's own XOR hands that tag on to the decrypted byte. The
//! same holds in the other direction, where it tells which bytes of the reply to mask.

use std::io::{Read, Write};

use linger_scenario_format::limits;
use linger_scenario_format::script::Tls;
use rustls::pki_types::ServerName;
use rustls::{ClientConnection, Error, SupportedCipherSuite};

use super::config::{self, leak};
use super::dice::Dice;
use super::keys::Keyring;
use crate::network::GUEST_ADDRESS;
use crate::{MachineControls, Said, Tagged};

const HEADER_BYTES: usize = 5;
const RECORD_TYPES: std::ops::RangeInclusive<u8> = 20..=23;
const MAX_PLAINTEXT_BYTES: usize = 1 << 14;
/// A record ends with this many bytes that authenticate it.
const MAC_BYTES: usize = 16;

/// Numbers the sessions of a play, so that each has randomness of its own.
pub struct Sessions {
    seed: u64,
    begun: u64,
}

impl Sessions {
    pub fn new(seed: u64) -> Self {
        Self { seed, begun: 0 }
    }

    /// `step` is the index of the step that sends `request`.
    pub fn begin(
        &mut self,
        (tls, step): (&Tls, usize),
        request: Tagged,
        now_ns: u64,
    ) -> Result<Session, String> {
        self.begun += 1;
        let name = match &tls.server_name {
            Some(name) => ServerName::try_from(name.clone())
                .map_err(|_| format!("TLS cannot send `{name}` as a server's name"))?,
            None => GUEST_ADDRESS.into(),
        };
        let keyring = leak(Keyring::default());
        let mut client = config::of(tls, Dice::new(self.seed, self.begun), keyring, now_ns)
            .and_then(|config| ClientConnection::new(config.into(), name))
            .map_err(|error| format!("cannot start TLS: {error}"))?;
        client.set_buffer_limit(None);
        Ok(Session {
            client,
            unsent: Some(request),
            incoming: Vec::new(),
            has_heard_tls: false,
            is_closed_by_server: false,
            keyring,
            keys_name: tls.keys.clone(),
            keys_reported: 0,
            step,
        })
    }
}

pub struct Session {
    client: ClientConnection,
    /// The request, until the handshake is over.
    unsent: Option<Tagged>,
    /// The start of a record from the server, and whether each of its bytes is tainted.
    incoming: Vec<(u8, bool)>,
    has_heard_tls: bool,
    is_closed_by_server: bool,
    keyring: &'static Keyring,
    /// The secret that the keys belong to, if they are searched for.
    keys_name: Option<String>,
    keys_reported: usize,
    step: usize,
}

impl Session {
    pub fn is_handshaking(&self) -> bool {
        self.unsent.is_some()
    }

    pub fn is_closed_by_server(&self) -> bool {
        self.is_closed_by_server
    }

    /// Takes more of what the server has sent, and gives the plaintext of the records that this completes.
    pub fn receive(&mut self, bytes: Vec<(u8, bool)>) -> Result<Said, String> {
        let mut incoming = std::mem::take(&mut self.incoming);
        incoming.extend(bytes);
        let (mut rest, mut reply) = (&incoming[..], Said::default());
        while let Some(&[(kind, _), _, _, (high, _), (low, _)]) = rest.first_chunk()
            && !self.is_closed_by_server
        {
            if !self.has_heard_tls && !RECORD_TYPES.contains(&kind) {
                return Err(
                    "the server's answer is not TLS; check `port`, or leave `tls` out".into(),
                );
            }
            let size = HEADER_BYTES + usize::from(u16::from_be_bytes([high, low]));
            let Some(record) = rest.split_off(..size) else {
                self.incoming = rest.to_vec();
                return Ok(reply);
            };
            self.has_heard_tls = true;
            self.open(record, &mut reply)?;
        }
        if !self.is_closed_by_server {
            self.incoming = rest.to_vec();
        }
        Ok(reply)
    }

    fn open(&mut self, record: &[(u8, bool)], reply: &mut Said) -> Result<(), String> {
        let bytes = Vec::from_iter(record.iter().map(|it| it.0));
        let (mut unread, mut length) = (&bytes[..], 0);
        while !unread.is_empty() && !self.is_closed_by_server {
            let failed = |error| format!("TLS failed: {error}");
            self.client.read_tls(&mut unread).map_err(failed)?;
            let state = self.client.process_new_packets().map_err(explain)?;
            self.is_closed_by_server = state.peer_has_closed();
            length = state.plaintext_bytes_to_read();
        }
        let mut plaintext = vec![0; length];
        (self.client.reader().read_exact(&mut plaintext)).expect("rustls has counted them");
        let ciphertext = record.iter().skip(HEADER_BYTES + self.nonce_bytes());
        for (byte, &(_, is_tainted)) in plaintext.into_iter().zip(ciphertext) {
            reply.push(byte, is_tainted);
        }
        Ok(())
    }

    /// How many bytes stand between a record's header and its ciphertext.
    fn nonce_bytes(&self) -> usize {
        match self.client.negotiated_cipher_suite() {
            Some(SupportedCipherSuite::Tls12(it)) => {
                it.aead_alg.key_block_shape().explicit_nonce_len
            }
            _ => 0,
        }
    }

    /// Gives the bytes that are due to be sent.
    pub fn outgoing(&mut self) -> Tagged {
        let mut outgoing = self.records();
        if let Some(request) = self.unsent.take_if(|_| !self.client.is_handshaking()) {
            let length = request.bytes.len();
            for start in (0..length).step_by(MAX_PLAINTEXT_BYTES) {
                let part = request.part(start..length.min(start + MAX_PLAINTEXT_BYTES));
                outgoing.push(&self.seal(&part));
            }
        }
        outgoing
    }

    /// Makes one record.
    fn seal(&mut self, plaintext: &Tagged) -> Tagged {
        (self.client.writer().write_all(&plaintext.bytes)).expect("its buffer has no limit");
        let mut record = self.records();
        // TLS 1.3 encrypts the record's type after the plaintext.
        let suite = self.client.negotiated_cipher_suite();
        let end = record.bytes.len()
            - MAC_BYTES
            - usize::from(suite.is_some_and(|it| it.tls13().is_some()));
        let ciphertext = end - plaintext.bytes.len()..end;
        record.tags[ciphertext.clone()].copy_from_slice(&plaintext.tags);
        record.offsets[ciphertext].copy_from_slice(&plaintext.offsets);
        record
    }

    /// Gives the last bytes to send.
    pub fn close(&mut self) -> Tagged {
        self.client.send_close_notify();
        self.records()
    }

    fn records(&mut self) -> Tagged {
        let mut bytes = Vec::new();
        while self.client.wants_write() {
            self.client
                .write_tls(&mut bytes)
                .expect("a vector takes any bytes");
        }
        Tagged::clean(&bytes)
    }

    /// Tells the machine of the keys that have been derived since the last call.
    pub fn report_keys(&mut self, machine: &mut dyn MachineControls) -> Result<(), String> {
        for mut key in self.keyring.from(self.keys_reported) {
            self.keys_reported += 1;
            if self.keys_reported > limits::KEYS_OF_TLS_SESSION {
                return Err(format!(
                    "the server's tickets and key updates have made over {} keys in one session",
                    limits::KEYS_OF_TLS_SESSION
                ));
            }
            if let Some(secret) = &self.keys_name {
                key.label += &format!(" in step {}", self.step + 1);
                machine.search_for_key(secret, key);
            }
        }
        Ok(())
    }
}

fn explain(error: Error) -> String {
    match error {
        Error::AlertReceived(alert) => format!("the server ended TLS with the alert {alert:?}"),
        error => format!("TLS failed: {error}"),
    }
}
