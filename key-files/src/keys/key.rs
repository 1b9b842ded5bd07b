//! What every type of key can do.

use linger_records::{DecodedValue, ValueKind};

use crate::dice::Dice;
use crate::layers::{Layers, Span};

pub trait Key {
    /// Says where the file has the key's secret parts.
    fn secret_spans(&self) -> Vec<Span>;

    /// Gives the secret parts, and the secrets that follow from them.
    fn values(&self, layers: &Layers) -> Vec<DecodedValue>;

    /// Their number and their lengths do not change when the key is renewed.
    fn public_values(&self, layers: &Layers) -> Vec<Vec<u8>>;

    /// Writes the secret parts of a new key over those of this one, if that can be done.
    fn renew(&mut self, layers: &mut Layers, dice: &mut Dice) -> Option<()>;
}

/// Describes a value that the file spells.
pub fn spelt_value(
    (material, description): (&str, &str),
    kind: ValueKind,
    span: &Span,
    layers: &Layers,
) -> DecodedValue {
    let positions = (0..span.range.len()).map(|at| layers.positions(&span.part(at..at + 1)));
    DecodedValue {
        material: material.into(),
        description: description.into(),
        kind,
        bytes: layers.get(span).to_vec(),
        positions: positions.collect(),
    }
}
