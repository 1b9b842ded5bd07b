//! Keys that are only a string of bytes.

use curve25519_dalek::{EdwardsPoint, MontgomeryPoint};
use linger_records::{DecodedValue, ValueKind};
use sha2::{Digest, Sha512};

use super::key::{Key, spelt_value};
use crate::dice::Dice;
use crate::layers::{Layers, Span};

pub struct Raw {
    span: Span,
    /// The material and the description.
    names: (&'static str, &'static str),
    algorithm: Algorithm,
}

#[derive(PartialEq)]
enum Algorithm {
    Unknown,
    Ed25519,
    X25519,
}

impl Raw {
    fn unknown(span: Span, description: &'static str) -> Self {
        Self {
            span,
            names: ("decoded", description),
            algorithm: Algorithm::Unknown,
        }
    }

    pub fn decoded(span: Span) -> Self {
        Self::unknown(span, "the decoded value")
    }

    pub fn ciphertext(span: Span) -> Self {
        Self::unknown(span, "the encrypted form")
    }

    pub fn ed25519(span: Span) -> Option<Self> {
        (span.range.len() == 32).then_some(Self {
            span,
            names: ("ed25519-seed", "the Ed25519 seed"),
            algorithm: Algorithm::Ed25519,
        })
    }

    pub fn x25519(span: Span) -> Option<Self> {
        (span.range.len() == 32).then_some(Self {
            span,
            names: ("x25519-scalar", "the X25519 scalar"),
            algorithm: Algorithm::X25519,
        })
    }
}

impl Key for Raw {
    fn secret_spans(&self) -> Vec<Span> {
        vec![self.span.clone()]
    }

    fn values(&self, layers: &Layers) -> Vec<DecodedValue> {
        vec![spelt_value(
            self.names,
            ValueKind::Bytes,
            &self.span,
            layers,
        )]
    }

    fn public_values(&self, layers: &Layers) -> Vec<Vec<u8>> {
        let bytes = layers.get(&self.span);
        match (&self.algorithm, bytes.try_into()) {
            (Algorithm::Ed25519, Ok(seed)) => vec![ed25519_public_key(seed)],
            (Algorithm::X25519, Ok(scalar)) => vec![x25519_public_key(scalar)],
            _ => public_keys_of_raw(bytes),
        }
    }

    fn renew(&mut self, layers: &mut Layers, dice: &mut Dice) -> Option<()> {
        let old = layers.get(&self.span);
        let mut new = dice.unlike(old);
        if self.algorithm == Algorithm::X25519 {
            // X25519 ignores these bits, and most tools write them clamped.
            new[0] = new[0] & 0xf8 | old[0] & 0x07;
            new[31] = new[31] & 0x3f | old[31] & 0xc0;
        }
        layers.set(&self.span, &new);
        Some(())
    }
}

pub fn ed25519_public_key(seed: &[u8; 32]) -> Vec<u8> {
    let hash = Sha512::digest(seed);
    let point = EdwardsPoint::mul_base_clamped(std::array::from_fn(|at| hash[at]));
    point.compress().to_bytes().to_vec()
}

fn x25519_public_key(scalar: &[u8; 32]) -> Vec<u8> {
    MontgomeryPoint::mul_base_clamped(*scalar).0.to_vec()
}

/// Any 32 bytes may be a private key of X25519 or of Ed25519.
pub fn public_keys_of_raw(bytes: &[u8]) -> Vec<Vec<u8>> {
    match bytes.try_into() {
        Ok(key) => vec![x25519_public_key(key), ed25519_public_key(key)],
        Err(_) => Vec::new(),
    }
}
