//! H, the key of the hash in AES-GCM. Whoever has it, or a power of it, can forge tags.

use super::{Expanded, Expansion, Key};
use crate::schedule;
use crate::value::Caveat;

/// Implementations keep a table of powers, to hash several blocks at once.
const POWERS: usize = 8;
/// GCM's polynomial without its highest term. The highest bit of a block is the coefficient of x^0.
const POLYNOMIAL: u128 = 0xe1 << 120;

pub struct HashKey;

impl Expansion for HashKey {
    fn material(&self) -> &'static str {
        "ghash-key"
    }

    fn expand(&self, key: Key) -> Vec<Expanded> {
        let is_for_gcm = key.used_as.contains("GCM");
        let tables = key.aes_keys().into_iter().map(|it| table(&it, is_for_gcm));
        tables.flatten().collect()
    }
}

fn table(key: &[u8], is_for_gcm: bool) -> Vec<Expanded> {
    let h = u128::from_be_bytes(schedule::encrypt(key, [0; 16]));
    let entry = |description: &str, value: u128| Expanded::new(description, value.to_be_bytes());
    let mut entries = vec![
        // In its own byte order, H is also just the ciphertext of a block of zeros.
        Expanded {
            caveat: match is_for_gcm {
                true => Caveat::None,
                false => Caveat::OnlyRearranged,
            },
            ..entry("GCM's hash key", h)
        },
        entry("a multiple of GCM's hash key", times_x(h)),
        // Code that uses carry-less multiplication keeps each power in this form.
        entry("GCM's hash key", divided_by_x(h)),
    ];
    let mut power = h;
    for _ in 2..=POWERS {
        power = product(power, h);
        entries
            .extend([power, divided_by_x(power)].map(|it| entry("a power of GCM's hash key", it)));
    }
    entries
}

fn times_x(value: u128) -> u128 {
    (value >> 1) ^ ((value & 1) * POLYNOMIAL)
}

fn divided_by_x(value: u128) -> u128 {
    let carry = value >> 127;
    (value ^ (carry * POLYNOMIAL)) << 1 | carry
}

fn product(a: u128, b: u128) -> u128 {
    (0..128).fold(0, |sum, bit| times_x(sum) ^ ((a >> bit & 1) * b))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These are from test case 2 of the GCM specification.
    #[test]
    fn the_arithmetic_is_that_of_gcm() {
        let h = u128::from_be_bytes(schedule::encrypt(&[0; 16], [0; 16]));
        assert_eq!(h, 0x66e94bd4ef8a2c3b884cfa59ca342b2e);
        let ciphertext = 0x0388dace60b6a392f328c2b971b2fe78;
        assert_eq!(product(ciphertext, h), 0x5e2ec746917062882c85b0685353deb7);
        assert_eq!([h, !h].map(|it| times_x(divided_by_x(it))), [h, !h]);
    }
}
