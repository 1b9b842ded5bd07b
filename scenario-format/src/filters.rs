//! The filters of `{{secret|filter}}`. Each one encodes a secret, and records which bytes of the
//! secret each byte of its output came from, so that exactly those output bytes can be tainted.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_encode_byte;
use sha_crypt::{PasswordHasher, ShaCrypt};
use sha2::{Digest, Sha256};

use crate::script::Secret;
use crate::{limits, seeded};

/// One byte of a spelling.
#[derive(Clone)]
pub(crate) struct SpeltByte {
    pub byte: u8,
    /// The index of the secret that `positions` are in.
    pub secret: u8,
    /// The positions in the secret that the byte was made from, or `None` if it carries no taint.
    pub positions: Option<Range<u32>>,
}

/// Stands in for the secret of a byte that was made from several.
const TWO_SECRETS: u8 = u8::MAX;
const _: () = assert!(limits::SECRETS < TWO_SECRETS as usize);

impl SpeltByte {
    pub fn plain(secret: &[u8]) -> Vec<Self> {
        let spelt = |(position, &byte)| Self {
            byte,
            secret: 0,
            positions: Some(position..position + 1),
        };
        (0..).zip(secret).map(spelt).collect()
    }

    /// The public parts of a key file carry no taint.
    pub fn of_secret(index: usize, secret: &Secret) -> Vec<Self> {
        let mut spelling = Self::plain(&secret.value);
        spelling.iter_mut().for_each(|it| it.secret = index as u8);
        for position in secret.decoded.public_positions.iter().cloned().flatten() {
            spelling[position as usize].positions = None;
        }
        spelling
    }

    pub fn clean(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes.iter().map(|&byte| Self {
            byte,
            secret: 0,
            positions: None,
        })
    }

    pub fn is_of_two_secrets(&self) -> bool {
        self.secret == TWO_SECRETS
    }

    fn made_from(byte: u8, sources: &[Self]) -> Self {
        let marked = sources.iter().filter(|it| it.positions.is_some());
        let secrets = marked.clone().map(|it| it.secret);
        let secret = secrets.reduce(|a, b| if a == b { a } else { TWO_SECRETS });
        let positions = marked
            .filter_map(|source| source.positions.clone())
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        Self {
            byte,
            secret: secret.unwrap_or(0),
            positions,
        }
    }
}

pub(crate) fn bytes_of(spelling: &[SpeltByte]) -> Vec<u8> {
    spelling.iter().map(|spelt| spelt.byte).collect()
}

pub(crate) const NAMES: &[&str] = &["url", "hex", "base64", "sh", "sha256", "crypt"];

/// Applies the filter called `name`. Returns `None` if there is no such filter.
pub(crate) fn apply(
    name: &str,
    input: &[SpeltByte],
    seed: u64,
) -> Option<Result<Vec<SpeltByte>, String>> {
    Some(match name {
        "url" => Ok(url(input)),
        "hex" => Ok(hex(input)),
        "base64" => Ok(base64(input)),
        "sh" => Ok(sh(input)),
        "sha256" => Ok(sha256(input)),
        "crypt" => crypt(input, seed),
        _ => return None,
    })
}

pub(crate) fn url(input: &[SpeltByte]) -> Vec<SpeltByte> {
    let mut output = Vec::new();
    for source in input.chunks(1) {
        let byte = source[0].byte;
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            output.extend_from_slice(source);
        } else {
            let escape = percent_encode_byte(byte).bytes();
            output.extend(escape.map(|byte| SpeltByte::made_from(byte, source)));
        }
    }
    output
}

pub(crate) fn hex(input: &[SpeltByte]) -> Vec<SpeltByte> {
    let digits = hex::encode(bytes_of(input));
    let digit = |(index, byte)| SpeltByte::made_from(byte, &input[index / 2..=index / 2]);
    digits.bytes().enumerate().map(digit).collect()
}

pub(crate) fn base64(input: &[SpeltByte]) -> Vec<SpeltByte> {
    let digits = STANDARD.encode(bytes_of(input));
    let digit = |(index, byte)| {
        let (first_bit, last_bit) = (index * 6, index * 6 + 5);
        let sources = match byte {
            b'=' => &[],
            _ => &input[first_bit / 8..input.len().min(last_bit / 8 + 1)],
        };
        SpeltByte::made_from(byte, sources)
    };
    digits.bytes().enumerate().map(digit).collect()
}

pub(crate) fn sh(input: &[SpeltByte]) -> Vec<SpeltByte> {
    let mut output: Vec<_> = SpeltByte::clean(b"'").collect();
    for spelt in input {
        if spelt.byte == b'\'' {
            output.extend(SpeltByte::clean(b"'\\"));
            output.push(spelt.clone());
            output.extend(SpeltByte::clean(b"'"));
        } else {
            output.push(spelt.clone());
        }
    }
    output.extend(SpeltByte::clean(b"'"));
    output
}

fn sha256(input: &[SpeltByte]) -> Vec<SpeltByte> {
    SpeltByte::clean(hex::encode(Sha256::digest(bytes_of(input))).as_bytes()).collect()
}

fn crypt(input: &[SpeltByte], seed: u64) -> Result<Vec<SpeltByte>, String> {
    // In base64, twelve bytes become the sixteen characters of salt that the format allows.
    const SALT_BYTES: usize = 12;
    let password = bytes_of(input);
    if password.len() > limits::CRYPT_BYTES || password.contains(&0) {
        return Err(format!(
            "`crypt` takes at most {} bytes, and no NUL",
            limits::CRYPT_BYTES
        ));
    }
    let hash = ShaCrypt::SHA512
        .hash_password_with_salt(&password, &seeded::bytes(seed, "salt", SALT_BYTES))
        .map_err(|cause| format!("`crypt` failed: {cause}"))?;
    Ok(SpeltByte::clean(hash.as_str().as_bytes()).collect())
}
