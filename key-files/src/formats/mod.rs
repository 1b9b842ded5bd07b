//! The formats of key files. Each `read` returns `None`, and changes nothing, if the bytes are not in
//! its format.

mod asn1;
mod jwk;
mod lines;
mod openssh;
mod pem;
mod words;

use memchr::memmem;

use crate::digits::{BASE64, BASE64_URL, Digits};
use crate::keys::{Raw, ed25519_public_key};
use crate::layers::Span;
use crate::reading::Reading;

/// Fewer bytes than this would be matched by chance.
const MIN_DECODED_BYTES: usize = 6;
/// How many times a key file may have been put into hex or base64.
const MAX_ENCODINGS: usize = 2;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// A text that has one of these was meant to be a key file.
const SIGNS_OF_A_KEY: &[&[u8]] = &[
    b"PRIVATE KEY--",
    b"PRIVATE KEY BLOCK--",
    b"PRIVATE KEY --",
    b"P\0R\0I\0V\0A\0T\0E\0 \0K\0E\0Y\0",
    b"AGE-SECRET-KEY-",
    b"PuTTY-User-Key-File",
    b"\"kty\"",
    openssh::MAGIC,
];

pub fn read(secret: &[u8], passphrases: &[&[u8]]) -> Reading {
    let mut reading = Reading::new(secret, passphrases);
    let whole = Span {
        layer: 0,
        range: 0..secret.len(),
    };
    read_any(&mut reading, &whole, MAX_ENCODINGS);
    // Wrapped base64 has been read whole, and its lines are no words of their own.
    let is_one_word = !secret.trim_ascii().contains(&b'\n');
    if !reading.has_private_key
        && !reading.has_public_key
        && reading.notices.is_empty()
        && (reading.keys.is_empty() || is_one_word)
    {
        words::read(&mut reading, &whole);
    }
    match reading.has_too_many_keys() {
        true => reading.without_keys(),
        false => reading,
    }
}

/// `whole` is all of one layer.
fn read_any(reading: &mut Reading, whole: &Span, encodings_left: usize) -> Option<()> {
    let bytes = reading.layers.get(whole).to_vec();
    let mut text = whole.clone();
    if bytes.starts_with(BYTE_ORDER_MARK) {
        text.range.start = BYTE_ORDER_MARK.len();
    }
    let found = asn1::read(reading, whole)
        .or_else(|| openssh::read(reading, whole))
        .or_else(|| read_ed25519_pair(reading, whole))
        .or_else(|| jwk::read(reading, &text))
        .or_else(|| lines::read(reading, &text))
        .or_else(|| read_encoded(reading, &text, encodings_left.checked_sub(1)?));
    let has_sign = |sign: &&[u8]| memmem::find(&bytes, sign).is_some();
    if found.is_some() {
        reading.layers.publish(text.layer, 0..text.range.start);
    } else if SIGNS_OF_A_KEY.iter().any(has_sign) || asn1::looks_like_a_key(&bytes) {
        reading.note_unparsed();
    }
    found
}

/// libsodium and Go keep an Ed25519 key as the seed and then the public key.
fn read_ed25519_pair(reading: &mut Reading, whole: &Span) -> Option<()> {
    let (seed, public) = reading.layers.get(whole).split_first_chunk()?;
    (public.len() == seed.len() && public == ed25519_public_key(seed)).then_some(())?;
    reading.add_private_key(Box::new(Raw::ed25519(whole.part(0..32))?));
    reading.layers.publish(whole.layer, whole.range.clone());
    Some(())
}

/// Reads a text that is all hex or all base64.
fn read_encoded(reading: &mut Reading, text: &Span, encodings_left: usize) -> Option<()> {
    let (bytes, range) = (reading.layers.bytes(text.layer), || text.range.clone());
    // Words with spaces between them are a passphrase.
    let mut lines = bytes[range()].split(|&byte| byte == b'\n');
    let has_words = lines.any(|line| line.trim_ascii().contains(&b' '));
    let base64 = |alphabet| Digits::base64(bytes, range(), alphabet).filter(|_| !has_words);
    let digits = Digits::hex(bytes, range())
        .or_else(|| base64(BASE64))
        .or_else(|| base64(BASE64_URL))
        .filter(|digits| digits.byte_count() >= MIN_DECODED_BYTES)?;
    let inner = reading.layers.add_decoded(text.layer, digits);
    reading.layers.publish(text.layer, range());
    read_any(reading, &inner, encodings_left);
    // Unless they are a key file, the decoded bytes count too, even if they can be decoded again.
    if !reading.has_private_key && !reading.has_only_public_keys() {
        reading.keys.insert(0, Box::new(Raw::decoded(inner)));
    }
    Some(())
}
