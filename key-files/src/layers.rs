//! The layers of a key file, and the way from a byte in any of them to the secret's own bytes.

use std::ops::Range;

use memchr::memmem;

use crate::digits::{Digits, range_in};
use crate::locks::{Lock, Passphrase};

/// A byte of a ciphertext is taken to affect the whole block of this size in which it lies.
const CIPHER_BLOCK_BYTES: usize = 16;

/// What a byte gives away. The variants go from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Public,
    /// It must be tainted so that its plaintext is, but a copy of it is no leak.
    Ciphertext,
    Secret,
}

/// Some bytes of one layer.
#[derive(Clone, Debug)]
pub struct Span {
    pub layer: usize,
    pub range: Range<usize>,
}

impl Span {
    /// `part` must have been borrowed from `whole`, which has the bytes of the layer.
    pub fn of(layer: usize, whole: &[u8], part: &[u8]) -> Self {
        let range = range_in(whole, part);
        Self { layer, range }
    }

    pub fn part(&self, within: Range<usize>) -> Self {
        Self {
            layer: self.layer,
            range: self.range.start + within.start..self.range.start + within.end,
        }
    }
}

/// How a layer is written in the one around it.
enum Wrapping {
    Digits(Digits),
    Cipher(Range<usize>, Lock, Passphrase),
}

struct Layer {
    bytes: Vec<u8>,
    /// A byte is secret until a format says otherwise.
    roles: Vec<Role>,
    /// The index of the layer around this one, which is always lower.
    outer: Option<(usize, Wrapping)>,
}

/// Layer 0 is the secret itself.
pub struct Layers(Vec<Layer>);

impl Layers {
    pub fn new(secret: &[u8]) -> Self {
        let mut layers = Self(Vec::new());
        layers.add(secret.to_vec(), None);
        layers
    }

    fn add(&mut self, bytes: Vec<u8>, outer: Option<(usize, Wrapping)>) -> Span {
        let (layer, range) = (self.0.len(), 0..bytes.len());
        self.0.push(Layer {
            roles: vec![Role::Secret; bytes.len()],
            bytes,
            outer,
        });
        Span { layer, range }
    }

    /// Adds the layer that `digits` of the layer `outer` spell, and returns the whole of it.
    pub fn add_decoded(&mut self, outer: usize, digits: Digits) -> Span {
        let bytes = digits.decode(&self.0[outer].bytes);
        self.add(bytes, Some((outer, Wrapping::Digits(digits))))
    }

    pub fn add_decrypted(
        &mut self,
        ciphertext: &Span,
        plaintext: Vec<u8>,
        lock: Lock,
        passphrase: Passphrase,
    ) -> Span {
        let wrapping = Wrapping::Cipher(ciphertext.range.clone(), lock, passphrase);
        self.add(plaintext, Some((ciphertext.layer, wrapping)))
    }

    /// Removes `layer` and all that were added after it.
    pub fn remove_from(&mut self, layer: usize) {
        self.0.truncate(layer);
    }

    pub fn bytes(&self, layer: usize) -> &[u8] {
        &self.0[layer].bytes
    }

    pub fn get(&self, span: &Span) -> &[u8] {
        &self.0[span.layer].bytes[span.range.clone()]
    }

    pub fn set(&mut self, span: &Span, bytes: &[u8]) {
        self.0[span.layer].bytes[span.range.clone()].copy_from_slice(bytes);
    }

    /// Declares bytes public, except those that spell an inner layer or a part of a private key.
    pub fn publish(&mut self, layer: usize, range: Range<usize>) {
        self.0[layer].roles[range].fill(Role::Public);
    }

    /// Gives the range of the secret that spells `span`, which must not be empty.
    pub fn positions(&self, span: &Span) -> Range<u32> {
        let (mut layer, mut range) = (span.layer, span.range.clone());
        while let Some((outer, wrapping)) = &self.0[layer].outer {
            range = match wrapping {
                Wrapping::Digits(digits) => digits.spelling_of(range),
                Wrapping::Cipher(at, ..) => at.start + range.start..at.start + range.end,
            };
            layer = *outer;
        }
        range.start as u32..range.end as u32
    }

    /// Gives the role of each byte of the secret, if the bytes in `secret_spans` are secret.
    pub fn roles(&self, secret_spans: impl Iterator<Item = Span>) -> Vec<Role> {
        let mut roles = Vec::from_iter(self.0.iter().map(|layer| layer.roles.clone()));
        for span in secret_spans {
            roles[span.layer][span.range].fill(Role::Secret);
        }
        for (outer, wrapping) in self.0.iter().rev().filter_map(|it| it.outer.as_ref()) {
            let inner = roles.pop().expect("each layer has its roles");
            let outer = &mut roles[*outer];
            match wrapping {
                // A digit with both public and secret bits is public, or it would taint the length
                // that it helps to spell. The secret byte still gets taint from its other digit.
                Wrapping::Digits(digits) => {
                    for (digit, &at) in digits.offsets.iter().enumerate() {
                        let least = inner[digits.bytes_of(digit)].iter().min();
                        outer[at] = least.copied().unwrap_or(Role::Public);
                    }
                }
                Wrapping::Cipher(range, ..) => {
                    outer[range.clone()].fill(Role::Public);
                    let blocks = outer[range.clone()].chunks_mut(CIPHER_BLOCK_BYTES);
                    for (block, plain) in blocks.zip(inner.chunks(CIPHER_BLOCK_BYTES)) {
                        if plain.iter().any(|&it| it != Role::Public) {
                            block.fill(Role::Ciphertext);
                        }
                    }
                }
            }
        }
        roles.swap_remove(0)
    }

    /// Replaces a public value wherever the file repeats it, as in a certificate or a comment.
    pub fn replace_everywhere(&mut self, old: &[u8], new: &[u8]) {
        for layer in &mut self.0 {
            for at in Vec::from_iter(memmem::find_iter(&layer.bytes, old)) {
                layer.bytes[at..at + old.len()].copy_from_slice(new);
            }
        }
    }

    /// Writes each layer into the one around it, and gives the outermost.
    pub fn wrap_up(mut self, passphrases: &[&[u8]]) -> Option<Vec<u8>> {
        loop {
            let Layer { bytes, outer, .. } = self.0.pop()?;
            let Some((outer, wrapping)) = outer else {
                return Some(bytes);
            };
            let outer = &mut self.0[outer].bytes;
            match wrapping {
                Wrapping::Digits(digits) => digits.encode(&bytes, outer)?,
                Wrapping::Cipher(range, lock, passphrase) => {
                    let ciphertext = lock.encrypt(&passphrase.among(passphrases)?, &bytes)?;
                    outer[range].copy_from_slice(&ciphertext);
                }
            }
        }
    }
}

/// Gives the ranges of the bytes that have this role.
pub fn ranges_of(roles: &[Role], role: Role) -> Vec<Range<u32>> {
    let (mut ranges, mut start) = (Vec::new(), 0);
    for run in roles.chunk_by(|a, b| a == b) {
        let end = start + run.len() as u32;
        ranges.extend((run[0] == role).then_some(start..end));
        start = end;
    }
    ranges
}
