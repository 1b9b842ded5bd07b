//! Notes each key that a session derives. The server derives the same ones.
//!
//! rustls's own key log has only a few of them, so this stands between rustls and its HKDF or PRF.

use std::sync::Mutex;

use linger_scenario_format::script::TlsCipher;
use rustls::Error;
use rustls::crypto::tls12::Prf;
use rustls::crypto::tls13::{Hkdf, HkdfExpander, OkmBlock, OutputLengthError};
use rustls::crypto::{ActiveKeyExchange, hmac};

/// The names of what TLS 1.3 derives from the handshake secret and the master secret, by their labels.
const SECRETS: [(&[u8], &str); 8] = [
    (b"c hs traffic", "the client's handshake traffic secret"),
    (b"s hs traffic", "the server's handshake traffic secret"),
    (b"derived", "the master secret's salt"),
    (b"c ap traffic", "the client's traffic secret"),
    (b"s ap traffic", "the server's traffic secret"),
    (b"exp master", "the exporter secret"),
    (b"res master", "the resumption secret"),
    (b"resumption", "a ticket's key"),
];
/// In HKDF's `info`, a label follows this many bytes of lengths, and "tls13 ".
const LABEL_START: usize = 9;
const MASTER_SECRET: &str = "the master secret";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionKey {
    /// For example "the client's traffic key".
    pub label: String,
    pub value: Vec<u8>,
    /// For example "an AES-128-GCM key".
    pub used_as: &'static str,
}

#[derive(Debug, Default)]
pub struct Keyring(Mutex<Vec<SessionKey>>);

impl Keyring {
    /// Gives the keys from number `first` on, in the order of their derivation.
    pub fn from(&self, first: usize) -> Vec<SessionKey> {
        self.with_keys(|keys| keys[first..].to_vec())
    }

    pub fn add_secret(&self, label: &str, value: &[u8]) {
        self.add(label, value, "an HMAC key");
    }

    fn add_key(&self, label: &str, value: &[u8], cipher: TlsCipher) {
        let used_as = match cipher {
            TlsCipher::Aes128Gcm => "an AES-128-GCM key",
            TlsCipher::Aes256Gcm => "an AES-256-GCM key",
            TlsCipher::ChaCha20Poly1305 => "a ChaCha20-Poly1305 key",
        };
        self.add(label, value, used_as);
    }

    fn add(&self, label: &str, value: &[u8], used_as: &'static str) {
        if self.label_of(value).is_none() {
            let key = SessionKey {
                label: label.to_owned(),
                value: value.to_vec(),
                used_as,
            };
            self.with_keys(|keys| keys.push(key));
        }
    }

    fn label_of(&self, value: &[u8]) -> Option<String> {
        self.with_keys(|keys| Some(keys.iter().find(|it| it.value == value)?.label.clone()))
    }

    fn with_keys<T>(&self, work: impl FnOnce(&mut Vec<SessionKey>) -> T) -> T {
        work(&mut self.0.lock().expect("no holder of the lock panics"))
    }
}

/// The key schedule of TLS 1.3.
#[derive(Clone, Copy)]
pub struct NotingHkdf {
    pub inner: &'static dyn Hkdf,
    pub hash_bytes: usize,
    pub cipher: TlsCipher,
    pub keyring: &'static Keyring,
}

impl NotingHkdf {
    fn extract(&self, label: &str, salt: Option<&[u8]>, input: &[u8]) -> Box<dyn HkdfExpander> {
        let key = OkmBlock::new(salt.unwrap_or_default());
        let extracted = self.inner.hmac_sign(&key, input);
        // Only the early secret has no salt. It is a constant, as no session is resumed.
        salt.inspect(|_| self.keyring.add_secret(label, extracted.as_ref()));
        self.expander_for_okm(&OkmBlock::new(extracted.as_ref()))
    }
}

impl Hkdf for NotingHkdf {
    fn extract_from_zero_ikm(&self, salt: Option<&[u8]>) -> Box<dyn HkdfExpander> {
        self.extract(MASTER_SECRET, salt, &vec![0; self.hash_bytes])
    }

    fn extract_from_secret(&self, salt: Option<&[u8]>, secret: &[u8]) -> Box<dyn HkdfExpander> {
        self.extract("the handshake secret", salt, secret)
    }

    fn expander_for_okm(&self, secret: &OkmBlock) -> Box<dyn HkdfExpander> {
        let inner = self.inner.expander_for_okm(secret);
        match self.keyring.label_of(secret.as_ref()) {
            Some(parent) => Box::new(NotingExpander {
                inner,
                parent,
                hkdf: *self,
            }),
            None => inner,
        }
    }

    fn hmac_sign(&self, key: &OkmBlock, message: &[u8]) -> hmac::Tag {
        self.inner.hmac_sign(key, message)
    }
}

struct NotingExpander {
    inner: Box<dyn HkdfExpander>,
    /// The label of the secret that is expanded.
    parent: String,
    hkdf: NotingHkdf,
}

impl NotingExpander {
    /// An IV is left out, since it gives nothing away.
    fn note(&self, info: &[&[u8]], value: &[u8]) {
        let (info, keyring) = (info.concat(), self.hkdf.keyring);
        let label = &info[LABEL_START..3 + usize::from(info[2])];
        // rustls expands a short key to the length of the longest, and then cuts it.
        let value = &value[..u16::from_be_bytes([info[0], info[1]]).into()];
        let renamed = |old: &str, new: &str| self.parent.replace(old, new);
        match label {
            b"key" => keyring.add_key(&renamed("secret", "key"), value, self.hkdf.cipher),
            b"finished" => keyring.add_secret(&renamed("traffic secret", "finished key"), value),
            b"traffic upd" => keyring.add_secret(&self.parent, value),
            _ => {
                if let Some((_, name)) = SECRETS.iter().find(|it| it.0 == label) {
                    keyring.add_secret(name, value);
                }
            }
        }
    }
}

impl HkdfExpander for NotingExpander {
    fn expand_slice(&self, info: &[&[u8]], output: &mut [u8]) -> Result<(), OutputLengthError> {
        (self.inner.expand_slice(info, output)).inspect(|()| self.note(info, output))
    }

    fn expand_block(&self, info: &[&[u8]]) -> OkmBlock {
        let block = self.inner.expand_block(info);
        self.note(info, block.as_ref());
        block
    }

    fn hash_len(&self) -> usize {
        self.inner.hash_len()
    }
}

/// The key schedule of TLS 1.2.
pub struct NotingPrf {
    pub inner: &'static dyn Prf,
    pub key_bytes: usize,
    pub cipher: TlsCipher,
    pub keyring: &'static Keyring,
}

impl Prf for NotingPrf {
    fn for_key_exchange(
        &self,
        output: &mut [u8; 48],
        exchange: Box<dyn ActiveKeyExchange>,
        peer: &[u8],
        label: &[u8],
        seed: &[u8],
    ) -> Result<(), Error> {
        (self.inner).for_key_exchange(output, exchange, peer, label, seed)?;
        self.keyring.add_secret(MASTER_SECRET, output);
        Ok(())
    }

    fn for_secret(&self, output: &mut [u8], secret: &[u8], label: &[u8], seed: &[u8]) {
        self.inner.for_secret(output, secret, label, seed);
        if label == b"key expansion" {
            let labels = ["the client's traffic key", "the server's traffic key"];
            for (label, key) in labels.into_iter().zip(output.chunks(self.key_bytes)) {
                self.keyring.add_key(label, key, self.cipher);
            }
        }
    }
}
