//! Lists the values that give a secret away.

use std::ops::Range;
use std::sync::Arc;

use linger_records::{Decoded, ValueKind};
use memchr::memmem;

use crate::evidence::Weights;
use crate::expansions::{self, Expansion, Key};
use crate::hit::Layout;

/// A shorter decoded value is searched for only among tainted bytes. Most passwords are also valid
/// base64, and searching all of memory for what they decode to would slow every run.
const LEAST_SEARCHED_BYTES: usize = 16;

/// A secret whose material is to be found.
#[derive(Clone, Debug, Default)]
pub struct Subject {
    pub value: Vec<u8>,
    pub decoded: Decoded,
    /// The tag of each byte of `value`. If this is empty, tags are not used as evidence, and plain
    /// copies are reported too, since nothing else will find them.
    pub tags: Vec<u8>,
    /// The keys that the guest is known to have used and that are parts of this secret, each with
    /// what it was used as.
    pub used_keys: Vec<(Vec<u8>, String)>,
}

/// Which bytes of the secret follow from a value's bytes.
#[derive(Clone)]
pub enum Gives {
    /// The value is the secret.
    Itself,
    /// Each byte of the value was spelt by these bytes of the secret.
    Spelt(Arc<[Range<u32>]>),
    /// The expansion decides whether the key follows. These are the key's positions in the secret.
    Key(&'static dyn Expansion, Arc<[u32]>),
}

#[derive(Clone)]
pub struct Value {
    pub subject: usize,
    /// This is `None` for the secret itself.
    pub material: Option<String>,
    pub description: String,
    pub kind: ValueKind,
    pub bytes: Vec<u8>,
    pub weights: Weights,
    pub gives: Gives,
    /// Whether a piece counts even if it is not tainted.
    pub is_searched: bool,
    /// The layouts in which the guest has held it harmlessly, so that they need taint after all.
    pub existing: Vec<Layout>,
    pub caveat: Caveat,
}

/// Keeps a value apart from something harmless that has the same bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Caveat {
    #[default]
    None,
    /// The value counts only if its bytes have been put into another order.
    OnlyRearranged,
    /// A piece must include the byte at one of these offsets.
    MustInclude(Vec<usize>),
}

impl Value {
    pub fn is_expansion(&self) -> bool {
        matches!(self.gives, Gives::Key(..))
    }

    /// Gives the positions in the secret that spell these bytes of the value, which must not be an
    /// expansion. They are sorted.
    pub fn positions(&self, offsets: impl Iterator<Item = usize>) -> Vec<u32> {
        let mut positions: Vec<u32> = match &self.gives {
            Gives::Spelt(ranges) => offsets.flat_map(|at| ranges[at].clone()).collect(),
            _ => offsets.map(|at| at as u32).collect(),
        };
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    /// Finds a key within this value. Programs pad a short password with zeros to make a key of it.
    pub fn locate(&self, key: &[u8]) -> Option<Range<usize>> {
        let unpadded = &key[..key.iter().rposition(|&byte| byte != 0)? + 1];
        let start = memmem::find(&self.bytes, unpadded)?;
        Some(start..start + unpadded.len())
    }

    /// Gives what algorithms compute from `key`, which is made of the bytes `part` of this value.
    pub fn expand(&self, key: Key, part: Range<usize>) -> Vec<Self> {
        let positions: Arc<[u32]> = self.positions(part).into();
        let of_one = |&expansion: &&'static dyn Expansion| {
            let positions = &positions;
            expansion.expand(key).into_iter().map(move |it| Self {
                subject: self.subject,
                material: Some(expansion.material().to_owned()),
                description: it.description,
                kind: ValueKind::Bytes,
                weights: Weights::of(&it.bytes, &[]),
                bytes: it.bytes,
                gives: Gives::Key(expansion, Arc::clone(positions)),
                is_searched: self.is_searched,
                existing: Vec::new(),
                caveat: it.caveat,
            })
        };
        expansions::ALL.iter().flat_map(of_one).collect()
    }
}

impl Subject {
    /// Gives the secret, what it decodes to, and the expansions of both.
    pub(crate) fn values(&self, subject: usize) -> Vec<Value> {
        let harmless = [
            &self.decoded.public_positions[..],
            &self.decoded.ciphertext_positions,
        ];
        let itself = Value {
            subject,
            material: None,
            description: match self.tags.is_empty() {
                true => "the key".into(),
                false => "the secret".into(),
            },
            kind: ValueKind::Bytes,
            bytes: self.value.clone(),
            weights: Weights::of(&self.value, &harmless.concat()),
            gives: Gives::Itself,
            is_searched: self.tags.is_empty(),
            existing: Vec::new(),
            caveat: Caveat::None,
        };
        let decoded = self.decoded.values.iter().map(|it| Value {
            subject,
            material: Some(it.material.clone()),
            description: it.description.clone(),
            kind: it.kind,
            bytes: it.bytes.clone(),
            weights: Weights::of(&it.bytes, &[]),
            gives: Gives::Spelt(it.positions.as_slice().into()),
            // A decoder that finds each digit by comparisons loses the taint.
            is_searched: it.bytes.len() >= LEAST_SEARCHED_BYTES,
            existing: Vec::new(),
            caveat: Caveat::None,
        });
        let mut values = Vec::from_iter([itself].into_iter().chain(decoded));
        let expanded = Vec::from_iter(values.iter().flat_map(|it| self.expansions_of(it)));
        values.extend(expanded);
        values
    }

    fn expansions_of(&self, value: &Value) -> Vec<Value> {
        let mut keys = Vec::new();
        for (bytes, used_as) in &self.used_keys {
            keys.extend(
                value
                    .locate(bytes)
                    .map(|part| (Key { bytes, used_as }, part)),
            );
        }
        // Until the guest uses a key, all that is known of it is what a key file says.
        let used_as = value.material.as_deref().unwrap_or_default();
        if value.kind == ValueKind::Bytes {
            let line = value.bytes.strip_suffix(b"\n");
            let line = line.map(|it| it.strip_suffix(b"\r").unwrap_or(it));
            for bytes in [&value.bytes[..]].into_iter().chain(line) {
                keys.push((Key { bytes, used_as }, 0..bytes.len()));
            }
        }
        let mut expanded: Vec<Value> = Vec::new();
        for new in keys
            .into_iter()
            .flat_map(|(key, part)| value.expand(key, part))
        {
            if !expanded
                .iter()
                .any(|it| it.bytes == new.bytes && it.caveat == Caveat::None)
            {
                expanded.push(new);
            }
        }
        expanded
    }
}
