//! The ways in which a key is encrypted under a passphrase.

use md5::{Digest, Md5};
use pkcs5::pbes2::{self, Kdf};
use ssh_cipher::{Cipher, Tag};

/// Costs are counted in iterations of PBKDF2. This is the most for one try of one passphrase.
pub const MAX_COST: u64 = 1 << 21;
/// One round of OpenSSH's bcrypt takes about as long as this many iterations.
const BCRYPT_ROUND_COST: u64 = 1 << 13;
const MAX_PASSPHRASE_BYTES: usize = 1024;
pub const TAG_BYTES: usize = 16;

#[derive(Clone)]
pub enum Lock {
    /// PKCS#8's `ENCRYPTED PRIVATE KEY`.
    Pbes2(pbes2::Parameters),
    /// OpenSSL's `DEK-Info` header. The plaintext keeps its padding.
    Traditional { cipher: Cipher, iv: Vec<u8> },
    /// The ciphertext ends with the tag, if the cipher has one.
    OpenSsh {
        cipher: Cipher,
        salt: Vec<u8>,
        rounds: u32,
    },
}

impl Lock {
    pub fn cost(&self) -> u64 {
        match self {
            Self::Pbes2(parameters) => match &parameters.kdf {
                Kdf::Pbkdf2(it) => it.iteration_count.into(),
                Kdf::Scrypt(it) => (it.cost_parameter)
                    .saturating_mul(u64::from(it.block_size) * u64::from(it.parallelization)),
                _ => u64::MAX,
            },
            Self::Traditional { .. } => 1,
            Self::OpenSsh { rounds, .. } => u64::from(*rounds) * BCRYPT_ROUND_COST,
        }
    }

    /// A wrong passphrase gives either `None` or noise.
    pub fn decrypt(&self, passphrase: &[u8], ciphertext: &[u8]) -> Option<Vec<u8>> {
        if let Self::Pbes2(parameters) = self {
            return parameters.decrypt(passphrase, ciphertext).ok();
        }
        let (cipher, key, iv) = self.keyed(passphrase)?;
        let (mut text, mut tag) = (ciphertext.to_vec(), None);
        if cipher.has_tag() {
            let end = text.split_off(text.len().checked_sub(TAG_BYTES)?);
            tag = Tag::try_from(&end[..]).ok();
        }
        cipher.decrypt(&key, &iv, &mut text, tag).ok()?;
        Some(text)
    }

    pub fn encrypt(&self, passphrase: &[u8], plaintext: &[u8]) -> Option<Vec<u8>> {
        if let Self::Pbes2(parameters) = self {
            return parameters.encrypt(passphrase, plaintext).ok();
        }
        let (cipher, key, iv) = self.keyed(passphrase)?;
        let mut text = plaintext.to_vec();
        let tag = cipher.encrypt(&key, &iv, &mut text).ok()?;
        text.extend(tag.into_iter().flatten());
        Some(text)
    }

    /// Gives the cipher with its key and its IV, for the locks that `pkcs5` does not handle.
    fn keyed(&self, passphrase: &[u8]) -> Option<(Cipher, Vec<u8>, Vec<u8>)> {
        match self {
            Self::Pbes2(_) => None,
            // This is OpenSSL's `EVP_BytesToKey` with MD5 and one iteration.
            Self::Traditional { cipher, iv } => {
                let (key_bytes, _) = cipher.key_and_iv_size()?;
                let salted = [passphrase, iv.get(..8)?].concat();
                let first = Md5::digest(&salted);
                let second = Md5::digest([&first[..], &salted].concat());
                let key = [first, second].concat().get(..key_bytes)?.to_vec();
                Some((*cipher, key, iv.clone()))
            }
            Self::OpenSsh {
                cipher,
                salt,
                rounds,
            } => {
                let (key_bytes, iv_bytes) = cipher.key_and_iv_size()?;
                // OpenSSH derives a second ChaCha20 key, which a key file does not use, and no nonce.
                let is_chacha = *cipher == Cipher::ChaCha20Poly1305;
                let mut derived = vec![0; key_bytes + if is_chacha { key_bytes } else { iv_bytes }];
                bcrypt_pbkdf::bcrypt_pbkdf(passphrase, salt, *rounds, &mut derived).ok()?;
                let rest = derived.split_off(key_bytes);
                let iv = if is_chacha { vec![0; iv_bytes] } else { rest };
                Some((*cipher, derived, iv))
            }
        }
    }
}

/// One of the run's other secrets, as a program may use it for a passphrase.
#[derive(Clone, Copy)]
pub struct Passphrase {
    index: usize,
    ending: Ending,
}

#[derive(Clone, Copy)]
enum Ending {
    WithoutNewline,
    AsGiven,
    WithNewline,
}

impl Passphrase {
    /// Lists the different passphrases to try, the likeliest first.
    pub fn candidates(secrets: &[&[u8]]) -> Vec<(Self, Vec<u8>)> {
        let mut candidates: Vec<(Self, Vec<u8>)> = Vec::new();
        for ending in [Ending::WithoutNewline, Ending::AsGiven, Ending::WithNewline] {
            for index in 0..secrets.len() {
                let passphrase = Self { index, ending };
                let text = passphrase.among(secrets).unwrap_or_default();
                let is_new = candidates.iter().all(|(_, known)| *known != text);
                if is_new && text.len() <= MAX_PASSPHRASE_BYTES {
                    candidates.push((passphrase, text));
                }
            }
        }
        candidates
    }

    pub fn among(self, secrets: &[&[u8]]) -> Option<Vec<u8>> {
        let secret = *secrets.get(self.index)?;
        let line = match secret {
            [line @ .., b'\r', b'\n'] | [line @ .., b'\n'] => line,
            _ => secret,
        };
        Some(match self.ending {
            Ending::WithoutNewline => line.to_vec(),
            Ending::AsGiven => secret.to_vec(),
            Ending::WithNewline => [line, b"\n"].concat(),
        })
    }
}
