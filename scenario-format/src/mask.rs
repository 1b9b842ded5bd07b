//! Hides secrets in text that is about to be shown or kept, such as the guest's console.

use std::collections::HashMap;

use crate::filters::{self, Spelt};
use crate::script::Secret;

/// A console wraps and cuts lines, so parts of a secret are hidden too, from this length on.
const FRAGMENT_BYTES: usize = 6;

/// Replaces each byte that spells a secret, in any common spelling, with `*`.
pub fn mask_secrets(text: &str, secrets: &[Secret]) -> String {
    String::from_utf8_lossy(&mask_bytes(text.as_bytes(), secrets)).into_owned()
}

/// Like [`mask_secrets`], and every byte keeps its offset.
pub fn mask_bytes(text: &[u8], secrets: &[Secret]) -> Vec<u8> {
    let mut masked = text.to_vec();
    for spelling in secrets.iter().flat_map(|secret| spellings(&secret.value)) {
        let width = spelling.len().clamp(1, FRAGMENT_BYTES);
        let mut starts: HashMap<&[u8], Vec<usize>> = HashMap::new();
        for (start, window) in text.windows(width).enumerate() {
            starts.entry(window).or_default().push(start);
        }
        for fragment in spelling.windows(width) {
            for start in starts.remove(fragment).unwrap_or_default() {
                masked[start..start + width].fill(b'*');
            }
        }
    }
    masked
}

fn spellings(value: &[u8]) -> Vec<Vec<u8>> {
    let plain = Spelt::plain(value);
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
