//! Finds the keys inside a secret that is hex, base64 or a key file, and tells which of its bytes are
//! public. docs/key-files.md states the rules as a user sees them.
//!
//! A key file is a stack of *layers*. In a PEM file, base64 spells DER, which may hold a ciphertext,
//! which holds more DER. The modules in `formats` peel the layers off, and note where each key's parts
//! lie. `layers` traces those places back to the secret's own bytes, and the modules in `keys` know
//! what follows from each type of key. A twin is made by writing new keys into the same places, and
//! wrapping the layers up again.

mod dice;
mod digits;
mod formats;
mod keys;
mod layers;
mod locks;
mod reading;

use linger_records::{Decoded, DecodedValue};

use dice::Dice;
use layers::Role;
use reading::Reading;

/// Says what `secret` stands for. Each of `passphrases` is tried on a key that is encrypted.
pub fn decode(secret: &[u8], passphrases: &[&[u8]]) -> Decoded {
    let reading = formats::read(secret, passphrases);
    let Reading { layers, keys, .. } = &reading;
    let mut decoded = Decoded {
        notices: reading.notices.clone(),
        public_values: reading.ciphertexts.clone(),
        ..Decoded::default()
    };
    for (number, key) in (1..).zip(keys) {
        let values = key.values(layers).into_iter().map(|value| DecodedValue {
            description: match keys.len() {
                1 => value.description,
                _ => format!("{} of key {number}", value.description),
            },
            ..value
        });
        decoded.values.extend(values);
        decoded.public_values.extend(key.public_values(layers));
    }
    if keys.is_empty() {
        decoded.public_values = keys::public_keys_of_raw(secret);
    }
    if reading.has_private_key {
        let roles = reading.roles();
        decoded.public_positions = layers::ranges_of(&roles, Role::Public);
        decoded.ciphertext_positions = layers::ranges_of(&roles, Role::Ciphertext);
    } else if reading.has_only_public_keys() {
        let notice = "holds only public keys or certificates, so it is treated as plain bytes";
        decoded.notices = vec![notice.into()];
    }
    decoded
}

/// Whether `secret` is a file of public keys or certificates, with nothing else in it.
pub fn has_only_public_keys(secret: &[u8]) -> bool {
    formats::read(secret, &[]).has_only_public_keys()
}

/// Makes a file of the same length and layout as `secret`, with new keys of the same types and sizes.
/// A key that one of `passphrases` opens is encrypted with the same element of `twin_passphrases`.
///
/// Returns `None` if `secret` is no key file, or has a key of which linger cannot make another.
pub fn twin(
    secret: &[u8],
    passphrases: &[&[u8]],
    twin_passphrases: &[&[u8]],
    seed: u64,
) -> Option<Vec<u8>> {
    let mut reading = formats::read(secret, passphrases);
    if !reading.has_private_key {
        return None;
    }
    let layers = &mut reading.layers;
    for key in &mut reading.keys {
        // Equal keys get equal twins, whatever their format.
        let mut dice = Dice::new(seed, &key.values(layers).first()?.bytes);
        let old = key.public_values(layers);
        key.renew(layers, &mut dice)?;
        for (old, new) in old.iter().zip(key.public_values(layers)) {
            layers.replace_everywhere(old, &new);
        }
    }
    reading.layers.wrap_up(twin_passphrases)
}
