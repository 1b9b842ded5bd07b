//! Hides secrets in text that is about to be shown or kept, such as the guest's console.

use std::collections::HashMap;

use crate::filters::{self, SpeltByte};
use crate::script::Secret;

/// A console wraps and truncates lines, so any fragment of a secret that is this long is hidden too.
const FRAGMENT_BYTES: usize = 6;

/// Replaces each byte that spells a secret, in any common spelling, with `*`.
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
}

impl Masker {
    pub fn new(secrets: &[Secret]) -> Self {
        let spellings = secrets.iter().flat_map(|secret| spellings(&secret.value));
        Self {
            spellings: spellings.collect(),
        }
    }

    /// Does the same as [`mask_bytes`].
    pub fn mask(&self, text: &[u8]) -> Vec<u8> {
        let mut masked = text.to_vec();
        for spelling in &self.spellings {
            let width = spelling.len().clamp(1, FRAGMENT_BYTES);
            // A long secret has millions of fragments. Testing their first and last bytes against a
            // table avoids a hash lookup for most of them.
            let ends = |window: &[u8]| usize::from(window[0]) << 8 | usize::from(window[width - 1]);
            let mut has_ends = vec![false; 1 << 16];
            let mut starts: HashMap<&[u8], Vec<usize>> = HashMap::new();
            for (start, window) in text.windows(width).enumerate() {
                has_ends[ends(window)] = true;
                starts.entry(window).or_default().push(start);
            }
            for fragment in spelling.windows(width).filter(|it| has_ends[ends(it)]) {
                for start in starts.remove(fragment).unwrap_or_default() {
                    masked[start..start + width].fill(b'*');
                }
            }
        }
        masked
    }
}

fn spellings(value: &[u8]) -> Vec<Vec<u8>> {
    let plain = SpeltByte::plain(value);
    let as_text = String::from_utf8_lossy(value);
    let mut spellings = vec![
        value.to_vec(),
        as_text.as_bytes().to_vec(),
        as_text.escape_debug().to_string().into_bytes(),
        value.escape_ascii().collect(),
        hex::encode_upper(value).into_bytes(),
    ];
    for filter in [filters::url, filters::hex, filters::base64, filters::sh] {
        spellings.push(filters::bytes_of(&filter(&plain)));
    }
    spellings
}
