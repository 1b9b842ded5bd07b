//! The blocks of a PEM file. They are read more loosely than RFC 7468 asks, because people indent
//! them, wrap them again, and put them into JSON strings.

use memchr::memmem;
use ssh_cipher::Cipher;

use super::{asn1, openssh};
use crate::digits::{BASE64, Digits, range_in};
use crate::layers::Span;
use crate::locks::Lock;
use crate::reading::Reading;

const BEGIN: &[u8] = b"-----BEGIN ";
const END: &[u8] = b"-----END ";
const DASHES: &[u8] = b"-----";
/// A block is public if its label has one of these.
const PUBLIC_LABELS: &[&str] = &["CERTIFICATE", "PUBLIC KEY", "PARAMETERS", "X509 CRL"];

pub struct Block {
    pub whole: Span,
    label: String,
    /// What lies between the two lines with the label.
    body: Span,
}

/// Finds the blocks that have both a beginning and an end.
pub fn blocks(bytes: &[u8], text: &Span) -> Vec<Block> {
    let mut starts = Vec::from_iter(memmem::find_iter(bytes, BEGIN));
    starts.push(bytes.len());
    let block = |pair: &[usize]| {
        let rest = &bytes[pair[0] + BEGIN.len()..pair[1]];
        let (label, rest) = rest.split_at(memmem::find(rest, DASHES)?);
        let (rest, last_line) = (&rest[DASHES.len()..], [END, label, DASHES].concat());
        let body = range_in(bytes, &rest[..memmem::find(rest, &last_line)?]);
        Some(Block {
            whole: text.part(pair[0]..body.end + last_line.len()),
            label: String::from_utf8_lossy(label).into(),
            body: text.part(body),
        })
    };
    starts.windows(2).filter_map(block).collect()
}

/// A block that is not understood stays secret as a whole.
pub fn read(reading: &mut Reading, block: &Block) {
    let (layer, mut body) = (block.body.layer, block.body.range.clone());
    let encryption = dek_info(reading.layers.get(&block.body));
    body.start += encryption.as_ref().map_or(0, |(end, _)| *end);
    let text = reading.layers.bytes(layer);
    let digits = Digits::hex(text, body.clone()).or_else(|| Digits::base64(text, body, BASE64));
    let digits = digits.filter(|it| it.byte_count() > 0);
    let inner = digits.map(|digits| reading.layers.add_decoded(layer, digits));

    let is_private = |inner: &Span| asn1::looks_like_a_key(reading.layers.get(inner));
    if PUBLIC_LABELS.iter().any(|it| block.label.contains(it))
        && !inner.as_ref().is_some_and(is_private)
    {
        reading.has_public_key = true;
        inner.inspect(|it| reading.layers.publish(it.layer, it.range.clone()));
    } else {
        let Some(inner) = inner else {
            return reading.note_unparsed();
        };
        if let Some((_, lock)) = encryption {
            reading.open(inner, lock, asn1::read_plaintext);
        } else if (asn1::read(reading, &inner).or_else(|| openssh::read(reading, &inner))).is_none()
        {
            reading.note_unparsed();
            return reading.add_decoded_bytes(inner);
        }
    }
    reading.layers.publish(layer, block.whole.range.clone());
}

/// Reads OpenSSL's header `DEK-Info: CIPHER,IV`, and gives the offset of its end.
fn dek_info(body: &[u8]) -> Option<(usize, Option<Lock>)> {
    const HEADER: &[u8] = b"DEK-Info:";
    let value = &body[memmem::find(body, HEADER)? + HEADER.len()..];
    let (name, rest) = value.split_at(value.iter().position(|&byte| byte == b',')?);
    let iv = rest[1..].split(|it| !it.is_ascii_hexdigit()).next()?;
    let range = range_in(body, iv);
    let cipher = match name.trim_ascii() {
        b"AES-128-CBC" => Some(Cipher::Aes128Cbc),
        b"AES-192-CBC" => Some(Cipher::Aes192Cbc),
        b"AES-256-CBC" => Some(Cipher::Aes256Cbc),
        b"DES-EDE3-CBC" => Some(Cipher::TdesCbc),
        _ => None,
    };
    let iv = Digits::hex(body, range.clone())?.decode(body);
    let lock = cipher.map(|cipher| Lock::Traditional { cipher, iv });
    Some((range.end, lock))
}
