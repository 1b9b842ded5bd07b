//! ML-KEM keys (FIPS 203), as a seed, expanded, or both.

use linger_records::{DecodedValue, ValueKind};
use ml_kem::{DecapsulationKey, MlKem512, MlKem768, MlKem1024};
use sha3::{Digest, Sha3_512};

use super::key::{Key, spelt_value};
use crate::dice::Dice;
use crate::layers::{Layers, Span};

const Q: u16 = 3329;
/// A polynomial has 256 coefficients of 12 bits.
const POLYNOMIAL_BYTES: usize = 384;
/// The seed is d and then z. An expanded key is the secret vector, the public key, its hash, and z.
const SEED_BYTES: usize = 64;
const HALF: usize = 32;

/// The number of polynomials in a vector.
#[derive(Clone, Copy)]
pub struct MlKemSize(usize);

impl MlKemSize {
    /// `name` is an OID, or the name of a parameter set.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "2.16.840.1.101.3.4.4.1" | "ML-KEM-512" => Some(Self(2)),
            "2.16.840.1.101.3.4.4.2" | "ML-KEM-768" => Some(Self(3)),
            "2.16.840.1.101.3.4.4.3" | "ML-KEM-1024" => Some(Self(4)),
            _ => None,
        }
    }

    fn vector_bytes(self) -> usize {
        self.0 * POLYNOMIAL_BYTES
    }

    fn expanded_bytes(self) -> usize {
        2 * self.vector_bytes() + 3 * HALF
    }

    #[expect(deprecated, reason = "key files and libraries hold the expanded form")]
    fn expand(self, seed: &[u8]) -> Vec<u8> {
        use ml_kem::ExpandedKeyEncoding;
        let seed = seed.try_into().expect("the seed's length was checked");
        match self.0 {
            2 => (DecapsulationKey::<MlKem512>::from_seed(seed).to_expanded_bytes()).to_vec(),
            3 => (DecapsulationKey::<MlKem768>::from_seed(seed).to_expanded_bytes()).to_vec(),
            _ => (DecapsulationKey::<MlKem1024>::from_seed(seed).to_expanded_bytes()).to_vec(),
        }
    }
}

pub struct MlKem {
    size: MlKemSize,
    seed: Option<Span>,
    expanded: Option<Span>,
}

impl MlKem {
    /// Tells the seed from the expanded key by their lengths.
    pub fn new(size: MlKemSize, parts: &[Span]) -> Option<Self> {
        let find = |length| parts.iter().find(|it| it.range.len() == length).cloned();
        let (seed, expanded) = (find(SEED_BYTES), find(size.expanded_bytes()));
        let found = seed.iter().chain(&expanded).count();
        (found > 0 && found == parts.len()).then_some(Self {
            size,
            seed,
            expanded,
        })
    }

    fn expanded_key(&self, layers: &Layers) -> Vec<u8> {
        match (&self.expanded, &self.seed) {
            (Some(expanded), _) => layers.get(expanded).to_vec(),
            (None, Some(seed)) => self.size.expand(layers.get(seed)),
            (None, None) => unreachable!("a key has one of its two forms"),
        }
    }

    fn vector_span(&self) -> Option<Span> {
        Some(self.expanded.as_ref()?.part(0..self.size.vector_bytes()))
    }

    fn z_spans(&self) -> impl Iterator<Item = Span> {
        let forms = self.seed.iter().chain(&self.expanded);
        forms.map(|it| it.part(it.range.len() - HALF..it.range.len()))
    }
}

/// Gives the secret vector with 16 bits for each coefficient, which `reduce` maps to what a library keeps.
fn unpacked(packed: &DecodedValue, description: &str, reduce: fn(u16) -> u16) -> DecodedValue {
    let mut value = DecodedValue {
        description: description.into(),
        bytes: Vec::new(),
        positions: Vec::new(),
        ..packed.clone()
    };
    for index in 0..packed.bytes.len() * 2 / 3 {
        let at = index * 3 / 2;
        let pair = u16::from_le_bytes([packed.bytes[at], packed.bytes[at + 1]]);
        (value.bytes).extend(reduce(pair >> (index % 2 * 4) & 0xfff).to_le_bytes());
        let positions = packed.positions[at].start..packed.positions[at + 1].end;
        value.positions.extend([positions.clone(), positions]);
    }
    value
}

impl Key for MlKem {
    fn secret_spans(&self) -> Vec<Span> {
        let spans = self.seed.clone().into_iter().chain(self.vector_span());
        spans.chain(self.z_spans()).collect()
    }

    fn values(&self, layers: &Layers) -> Vec<DecodedValue> {
        let spelt = |names, span: &Span| spelt_value(names, ValueKind::Bytes, span, layers);
        let vector_names = ("ml-kem-s", "the secret vector s");
        let mut values = Vec::new();
        let mut vector = self.vector_span().map(|span| spelt(vector_names, &span));
        if let Some(d) = self.seed.as_ref().map(|seed| seed.part(0..HALF)) {
            let computed = |names, bytes: &[u8]| DecodedValue {
                bytes: bytes.to_vec(),
                positions: vec![layers.positions(&d); bytes.len()],
                ..spelt(names, &d)
            };
            let hash = Sha3_512::digest([layers.get(&d), &[self.size.0 as u8]].concat());
            values.push(spelt(("ml-kem-d", "the seed d"), &d));
            values.push(computed(("ml-kem-sigma", "the noise seed"), &hash[HALF..]));
            vector.get_or_insert_with(|| {
                let expanded = self.expanded_key(layers);
                computed(vector_names, &expanded[..self.size.vector_bytes()])
            });
        }
        let z_names = ("ml-kem-z", "the rejection seed z");
        values.extend(self.z_spans().take(1).map(|z| spelt(z_names, &z)));
        if let Some(vector) = vector {
            let centred = |it: u16| if it > Q / 2 { it.wrapping_sub(Q) } else { it };
            values.extend([
                unpacked(&vector, "the secret vector's coefficients", |it| it),
                unpacked(&vector, "the secret vector's signed coefficients", centred),
                vector,
            ]);
        }
        values
    }

    /// Gives the public key, the seed of its matrix, and its hash.
    fn public_values(&self, layers: &Layers) -> Vec<Vec<u8>> {
        let (key, vector) = (self.expanded_key(layers), self.size.vector_bytes());
        let hash = 2 * vector + HALF;
        let ranges = [vector..hash, hash - HALF..hash, hash..hash + HALF];
        ranges.map(|range| key[range].to_vec()).into()
    }

    fn renew(&mut self, layers: &mut Layers, dice: &mut Dice) -> Option<()> {
        let seed = match &self.seed {
            Some(old) => dice.unlike(layers.get(old)),
            None => dice.bytes(SEED_BYTES),
        };
        if let Some(span) = &self.seed {
            layers.set(span, &seed);
        }
        if let Some(span) = &self.expanded {
            layers.set(span, &self.size.expand(&seed));
        }
        Some(())
    }
}
