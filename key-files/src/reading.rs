//! What the formats have found in one secret.

use crate::keys::{Key, Raw};
use crate::layers::{Layers, Role, Span};
use crate::locks::{Lock, MAX_COST, Passphrase};

/// Each key is one more thing to search for in every snapshot.
const MAX_KEYS: usize = 64;
/// The cost of all the tries on one file.
const MAX_TOTAL_COST: u64 = 8 * MAX_COST;

const NO_PASSPHRASE: &str = "declare its passphrase as another secret";
const TOO_COSTLY: &str = "its passphrase takes too long to hash; encrypt it with fewer rounds";
const UNKNOWN_LOCK: &str = "linger does not know its cipher; encrypt it with AES";

pub struct Reading {
    pub layers: Layers,
    pub keys: Vec<Box<dyn Key>>,
    /// The ciphertexts of the keys that were opened.
    pub ciphertexts: Vec<Vec<u8>>,
    pub notices: Vec<String>,
    /// Only a secret that has one can have public bytes. Any other is tainted whole.
    pub has_private_key: bool,
    pub has_public_key: bool,
    passphrases: Vec<(Passphrase, Vec<u8>)>,
    cost_left: u64,
}

impl Reading {
    pub fn new(secret: &[u8], passphrases: &[&[u8]]) -> Self {
        Self {
            layers: Layers::new(secret),
            keys: Vec::new(),
            ciphertexts: Vec::new(),
            notices: Vec::new(),
            has_private_key: false,
            has_public_key: false,
            passphrases: Passphrase::candidates(passphrases),
            cost_left: MAX_TOTAL_COST,
        }
    }

    pub fn add_private_key(&mut self, key: Box<dyn Key>) {
        self.has_private_key = true;
        self.keys.push(key);
    }

    /// Adds bytes that the secret spells, and that linger knows nothing else about.
    pub fn add_decoded_bytes(&mut self, span: Span) {
        self.keys.push(Box::new(Raw::decoded(span)));
    }

    pub fn has_too_many_keys(&self) -> bool {
        self.keys.len() > MAX_KEYS
    }

    /// Forgets all that was found, so that the secret is only plain bytes.
    pub fn without_keys(self) -> Self {
        let mut plain = Self::new(self.layers.bytes(0), &[]);
        plain.note(format!(
            "has more than {MAX_KEYS} keys, so it is treated as plain bytes; give fewer keys"
        ));
        plain
    }

    /// `notice` continues a sentence that starts with the secret's name.
    pub fn note(&mut self, notice: impl Into<String>) {
        let notice = notice.into();
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }

    pub fn note_unparsed(&mut self) {
        self.note(
            "looks like a key that linger cannot parse, so that key is treated as plain bytes, and \
             the numbers inside it may be missed; check that it is whole, or convert it to PKCS#8",
        );
    }

    /// Tries each passphrase on `ciphertext`, until `read` recognises the plaintext. `read` must
    /// change nothing otherwise. If none fits, the ciphertext itself is taken for the key.
    pub fn open(
        &mut self,
        ciphertext: Span,
        lock: Option<Lock>,
        read: fn(&mut Self, &Span) -> Option<()>,
    ) {
        if let Err(advice) = self.try_passphrases(&ciphertext, lock, read) {
            self.note(format!(
                "is an encrypted key, of which linger sees only the ciphertext, so copies of the \
                 decrypted key are not found; {advice}"
            ));
            self.add_private_key(Box::new(Raw::ciphertext(ciphertext)));
        }
    }

    fn try_passphrases(
        &mut self,
        ciphertext: &Span,
        lock: Option<Lock>,
        read: fn(&mut Self, &Span) -> Option<()>,
    ) -> Result<(), &'static str> {
        let lock = lock.ok_or(UNKNOWN_LOCK)?;
        if lock.cost() > MAX_COST {
            return Err(TOO_COSTLY);
        }
        let bytes = self.layers.get(ciphertext).to_vec();
        for (passphrase, text) in self.passphrases.clone() {
            self.cost_left = self.cost_left.checked_sub(lock.cost()).ok_or(TOO_COSTLY)?;
            let Some(plaintext) = lock.decrypt(&text, &bytes) else {
                continue;
            };
            let inner =
                (self.layers).add_decrypted(ciphertext, plaintext, lock.clone(), passphrase);
            if read(self, &inner).is_some() {
                self.ciphertexts.push(bytes);
                return Ok(());
            }
            self.layers.remove_from(inner.layer);
        }
        Err(NO_PASSPHRASE)
    }

    /// Gives the role of each byte of the secret.
    pub fn roles(&self) -> Vec<Role> {
        (self.layers).roles(self.keys.iter().flat_map(|key| key.secret_spans()))
    }

    pub fn has_only_public_keys(&self) -> bool {
        self.has_public_key && self.roles().iter().all(|&role| role == Role::Public)
    }
}
