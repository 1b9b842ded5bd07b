//! Hides secrets in text that is about to be shown or kept, such as the guest's console.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use linger_records::ValueKind;

use crate::filters::{self, SpeltByte};
use crate::script::Secret;

/// A console wraps and truncates lines, so any fragment of a secret that is this long is hidden too.
const FRAGMENT_BYTES: usize = 6;
/// Fewer digits from the middle of a text in base64 would match unrelated text.
const LEAST_INNER_DIGITS: usize = 4;

/// Replaces each byte that spells a secret, in any common spelling, with `*`. That includes the values
/// that a secret decodes to, but not the public parts of a key file.
pub fn mask_secrets(text: &str, secrets: &[Secret]) -> String {
    String::from_utf8_lossy(&mask_bytes(text.as_bytes(), secrets)).into_owned()
}

/// Like [`mask_secrets`], but for bytes. Every byte keeps its offset.
pub fn mask_bytes(text: &[u8], secrets: &[Secret]) -> Vec<u8> {
    Masker::new(secrets).mask(text)
}

/// Masks many texts. It computes the spellings only once, which is slow for a long secret.
pub struct Masker {
    spellings: Vec<Vec<u8>>,
    /// Within a longer text in base64, a secret may share its first digit with what precedes it.
    /// These are the fragments that follow such a digit.
    after_shared: HashSet<Vec<u8>>,
    /// The same holds for its last digit, which these fragments precede.
    before_shared: HashSet<Vec<u8>>,
}

impl Masker {
    pub fn new(secrets: &[Secret]) -> Self {
        let mut spellings = Vec::new();
        let (mut after_shared, mut before_shared) = (HashSet::new(), HashSet::new());
        for secret @ Secret { value, decoded, .. } in secrets {
            spellings.extend(private_spellings(value, &decoded.public_positions));
            for lead in 0..3 {
                let digits = inner_base64(secret, lead);
                let fragment = |it: &[SpeltByte; FRAGMENT_BYTES]| filters::bytes_of(it);
                let is_private = |it: &&[SpeltByte; FRAGMENT_BYTES]| {
                    it.iter().all(|digit| digit.positions.is_some())
                };
                let first = digits.first_chunk().filter(|_| lead > 0);
                let last = (digits.last_chunk()).filter(|_| (lead + value.len()) % 3 > 0);
                after_shared.extend(first.filter(is_private).map(fragment));
                before_shared.extend(last.filter(is_private).map(fragment));
                if digits.len() >= LEAST_INNER_DIGITS {
                    spellings.extend(private_parts(&digits));
                }
            }
            // A few decoded bytes would match unrelated text.
            for value in (decoded.values.iter()).filter(|it| it.bytes.len() >= FRAGMENT_BYTES) {
                spellings.extend(private_spellings(&value.bytes, &[]));
                if value.kind == ValueKind::Number {
                    let little_endian = Vec::from_iter(value.bytes.iter().rev().copied());
                    spellings.extend(private_spellings(&little_endian, &[]));
                }
            }
        }
        Self {
            spellings,
            after_shared,
            before_shared,
        }
    }

    /// Does the same as [`mask_bytes`].
    pub fn mask(&self, text: &[u8]) -> Vec<u8> {
        let mut masked = text.to_vec();
        // The text is indexed once for each width, and not for each of what may be thousands of spellings.
        for width in 1..=FRAGMENT_BYTES {
            let has_width = |it: &&Vec<u8>| it.len().min(FRAGMENT_BYTES) == width;
            let mut spellings = self.spellings.iter().filter(has_width).peekable();
            if spellings.peek().is_none() {
                continue;
            }
            // A long secret has millions of fragments. Testing their first and last bytes against a
            // table avoids a hash lookup for most of them.
            let ends = |window: &[u8]| usize::from(window[0]) << 8 | usize::from(window[width - 1]);
            let mut has_ends = vec![false; 1 << 16];
            let mut starts: HashMap<&[u8], Vec<usize>> = HashMap::new();
            for (start, window) in text.windows(width).enumerate() {
                has_ends[ends(window)] = true;
                starts.entry(window).or_default().push(start);
            }
            let fragments = spellings.flat_map(|it| it.windows(width));
            for fragment in fragments.filter(|it| has_ends[ends(it)]) {
                for start in starts.remove(fragment).unwrap_or_default() {
                    masked[start..start + width].fill(b'*');
                }
            }
        }
        self.mask_shared_digits(text, &mut masked);
        masked
    }

    fn mask_shared_digits(&self, text: &[u8], masked: &mut [u8]) {
        for (start, fragment) in text.windows(FRAGMENT_BYTES).enumerate() {
            if masked[start] != b'*' {
                continue;
            }
            let before = (start.checked_sub(1)).filter(|_| self.after_shared.contains(fragment));
            let after = (self.before_shared.contains(fragment)).then_some(start + FRAGMENT_BYTES);
            for at in before.into_iter().chain(after) {
                if (text.get(at)).is_some_and(|it| it.is_ascii_alphanumeric() || b"+/".contains(it))
                {
                    masked[at] = b'*';
                }
            }
        }
    }
}

/// The digits that depend on the secret alone, if it follows `lead` other bytes in a text in base64.
fn inner_base64(secret: &Secret, lead: usize) -> Vec<SpeltByte> {
    let mut text = Vec::from_iter(SpeltByte::clean(&[0; 2][..lead]));
    text.extend(SpeltByte::of_secret(0, secret));
    let mut digits = filters::base64(&text);
    digits.truncate(8 * text.len() / 6);
    digits.split_off((8 * lead).div_ceil(6).min(digits.len()))
}

/// The common spellings of the parts of `value` that are not public.
fn private_spellings(value: &[u8], public: &[Range<u32>]) -> Vec<Vec<u8>> {
    let mut plain = SpeltByte::plain(value);
    for position in public.iter().cloned().flatten() {
        if let Some(byte) = plain.get_mut(position as usize) {
            byte.positions = None;
        }
    }
    let parts = |spelling: &[SpeltByte]| match public {
        [] => vec![filters::bytes_of(spelling)],
        _ => private_parts(spelling),
    };
    let mut spellings = Vec::new();
    for part in parts(&plain) {
        let as_text = String::from_utf8_lossy(&part);
        spellings.extend([
            as_text.as_bytes().to_vec(),
            as_text.escape_debug().to_string().into_bytes(),
            part.escape_ascii().collect(),
            hex::encode_upper(&part).into_bytes(),
        ]);
        spellings.push(part);
    }
    for filter in [filters::url, filters::hex, filters::base64, filters::sh] {
        spellings.extend(parts(&filter(&plain)));
    }
    spellings
}

/// Cuts out the stretches that spell private bytes. One that is shorter than a fragment takes its
/// neighbours along, since it would otherwise match unrelated text.
fn private_parts(spelling: &[SpeltByte]) -> Vec<Vec<u8>> {
    let (mut parts, mut end) = (Vec::new(), 0usize);
    for stretch in spelling.chunk_by(|a, b| a.positions.is_some() == b.positions.is_some()) {
        end += stretch.len();
        if stretch[0].positions.is_some() {
            let length = stretch.len().max(FRAGMENT_BYTES).min(spelling.len());
            let start = end.saturating_sub(length);
            parts.push(filters::bytes_of(&spelling[start..start + length]));
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use linger_records::DecodedValue;

    use super::*;

    const LABEL: &str = "-----BEGIN PRIVATE KEY-----\n";

    fn key_file() -> Secret {
        let mut secret = Secret::new("key", format!("{LABEL}cVo3dksyeFc5cExt\nUg{LABEL}"));
        let start = LABEL.len() as u32;
        secret.decoded.public_positions = vec![0..start, start + 16..start + 17, start + 19..75];
        secret.decoded.values.push(DecodedValue {
            material: "rsa-p".into(),
            description: "the prime p".into(),
            kind: ValueKind::Number,
            bytes: b"Z7vK2xW9p".into(),
            positions: Vec::new(),
        });
        secret
    }

    #[test]
    fn the_public_parts_of_a_key_file_stay_and_the_rest_is_hidden() {
        let masked = |text: &str| mask_secrets(text, &[key_file()]);
        assert_eq!(masked("no PRIVATE KEY in Ug"), "no PRIVATE KEY in Ug");
        assert_eq!(masked(&hex::encode(LABEL)), hex::encode(LABEL));
        let whole = String::from_utf8(key_file().value).unwrap();
        assert_eq!(masked(&whole), format!("{LABEL}{}{LABEL}", "*".repeat(19)));
        let as_bytes = Secret::new("key", whole);
        assert_eq!(mask_secrets("PRIVATE KEY", &[as_bytes]), "***********");
    }

    #[test]
    fn a_decoded_value_is_hidden_raw_reversed_in_hex_and_in_base64() {
        let hex = hex::encode("Z7vK2xW9p");
        for text in [
            "Z7vK2xW9p",
            "p9Wx2Kv7Z",
            &hex,
            &hex.to_uppercase(),
            "Wjd2SzJ4Vzlw",
        ] {
            assert_eq!(mask_secrets(text, &[key_file()]), "*".repeat(text.len()));
        }
    }
}
