//! Keys that are one word among other text, as in `KEY=9f3c…` or below a comment, and base32.

use crate::digits::{BASE32, BASE64, BASE64_URL, Digits, range_in};
use crate::layers::Span;
use crate::reading::Reading;

/// A shorter word is more likely a name than a key.
const MIN_BYTES: usize = 16;
/// The secrets of one-time passwords are often this short.
const MIN_BASE32_BYTES: usize = 10;
const MAX_WORDS: usize = 16;

/// Adds what the long words of a text spell, unless that is known already.
pub fn read(reading: &mut Reading, text: &Span) {
    let bytes = reading.layers.bytes(text.layer).to_vec();
    if str::from_utf8(&bytes).is_err() {
        return;
    }
    let is_separator = |it: &u8| !it.is_ascii_alphanumeric() && !b"+/-_".contains(it);
    let words = bytes[text.range.clone()].split(is_separator);
    let spelt = words.filter_map(|word| digits_of(&bytes, word));
    for digits in spelt.take(MAX_WORDS) {
        let value = digits.decode(&bytes);
        let known = reading.keys.iter().flat_map(|it| it.secret_spans());
        let mut known = known.map(|it| reading.layers.get(&it));
        // Text, such as the header of a JWT, is likely to be in the program for other reasons.
        if !value.is_ascii() && !known.any(|it| memchr::memmem::find(it, &value).is_some()) {
            let span = reading.layers.add_decoded(text.layer, digits);
            reading.add_decoded_bytes(span);
        }
    }
}

fn digits_of(text: &[u8], word: &[u8]) -> Option<Digits> {
    let range = || range_in(text, word);
    let base32 = Digits::word(text, range(), BASE32);
    let other = || {
        // A name such as `DATABASE_PASSWORD_FOR_TESTS` is valid base64 too.
        let is_mixed =
            word.iter().any(u8::is_ascii_lowercase) && word.iter().any(u8::is_ascii_uppercase);
        let base64 = |alphabet| Digits::word(text, range(), alphabet).filter(|_| is_mixed);
        Digits::hex(text, range())
            .or_else(|| base64(BASE64))
            .or_else(|| base64(BASE64_URL))
    };
    let other = || other().filter(|it| it.byte_count() >= MIN_BYTES);
    other().or(base32.filter(|it| it.byte_count() >= MIN_BASE32_BYTES))
}
