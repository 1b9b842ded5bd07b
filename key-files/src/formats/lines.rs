//! Key files that are text: PEM, age's identities, WireGuard's configuration, and SSH's public keys.
//!
//! A line beside the keys is public only if it is a comment, or something that a key's tools write.
//! Any other line may hold another secret, such as a password.

use memchr::memmem;

use super::pem;
use crate::digits::{BASE64, BECH32_CHECKSUM_DIGITS, Digits};
use crate::keys::{Key, Raw};
use crate::layers::Span;
use crate::reading::Reading;

const AGE_IDENTITY: &str = "AGE-SECRET-KEY-1";
const AGE_RECIPIENT: &str = "age1";
const SSH_PUBLIC_KEYS: &[&str] = &["ssh-", "ecdsa-sha2-", "sk-"];
/// OpenSSL starts a line with one of these, and indents the lines that belong to it.
const PUBLIC_HEADINGS: &[&str] = &[
    "Bag Attributes",
    "Key Attributes",
    "subject=",
    "issuer=",
    "Certificate:",
    "modulus:",
    "publicExponent:",
    "pub:",
    "ek:",
    "ASN1 OID:",
    "NIST CURVE:",
];
/// In `openssl pkey -text`, these headings are public, and the lines below them are not.
const SECRET_HEADINGS: &[&str] = &[
    "privateExponent",
    "prime",
    "exponent",
    "coefficient",
    "priv",
    "seed",
    "dk",
];
/// The settings of wg(8) and wg-quick(8) that hold no key, in lower case.
const WIREGUARD_SETTINGS: &[&str] = &[
    "address",
    "allowedips",
    "dns",
    "endpoint",
    "fwmark",
    "listenport",
    "mtu",
    "persistentkeepalive",
    "postdown",
    "postup",
    "predown",
    "preup",
    "publickey",
    "saveconfig",
    "table",
];

pub fn read(reading: &mut Reading, text: &Span) -> Option<()> {
    // The blocks become spaces, and so does all that is not ASCII, so that offsets stay the same.
    let mut bytes = reading.layers.get(text).to_vec();
    let blocks = pem::blocks(&bytes, text);
    for block in &blocks {
        let range = &block.whole.range;
        bytes[range.start - text.range.start..range.end - text.range.start].fill(b' ');
    }
    let ascii = |&byte: &u8| if byte.is_ascii() { byte as char } else { '?' };
    let rest = String::from_iter(bytes.iter().map(ascii));
    let is_wireguard = rest.lines().any(is_wireguard_section);
    let has_key = |line: &str| is_public_key(line) || line.contains(AGE_IDENTITY);
    if blocks.is_empty() && !is_wireguard && !rest.lines().any(has_key) {
        return None;
    }
    for block in &blocks {
        if !reading.has_too_many_keys() {
            pem::read(reading, block);
        }
    }
    if memmem::find(&bytes, b"PRIVATE KEY--").is_some() {
        reading.note_unparsed();
    }

    let mut lines = Lines {
        reading,
        text,
        rest: &rest,
        is_wireguard,
        public_heading_indent: None,
    };
    let mut other_lines = 0;
    for line in rest.split_inclusive('\n') {
        // Where a block was, the line has spaces that must keep their roles.
        let (range, content) = (lines.span(line).range, line.trim());
        let first = blocks.partition_point(|it| it.whole.range.end <= range.start);
        let inside = blocks[first..].iter().map(|it| &it.whole.range);
        let inside = Vec::from_iter(inside.take_while(|it| it.start < range.end));
        let kept = lines.read(line).unwrap_or_else(|| {
            other_lines += 1;
            content
        });
        let kept = lines.span(kept).range;
        for at in range.filter(|at| !kept.contains(at)) {
            let next = inside.partition_point(|block| block.end <= at);
            if inside.get(next).is_none_or(|block| at < block.start) {
                lines.reading.layers.publish(text.layer, at..at + 1);
            }
        }
    }
    if other_lines > 0 && reading.has_private_key {
        reading.note(
            "has other text beside its keys, which is treated as secret too; if that text is a \
             comment, start each line of it with `#`",
        );
    }
    Some(())
}

fn is_wireguard_section(line: &str) -> bool {
    let line = line.split('#').next().unwrap_or_default().trim();
    line.eq_ignore_ascii_case("[Interface]") || line.eq_ignore_ascii_case("[Peer]")
}

fn is_public_key(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let first = words.next().unwrap_or_default();
    // The key's base64 starts with the length of its type's name.
    let is_ssh = SSH_PUBLIC_KEYS.iter().any(|it| first.starts_with(it))
        && words.next().is_some_and(|it| it.starts_with("AAAA"));
    is_ssh || first.starts_with(AGE_RECIPIENT) && bech32::decode(line.trim()).is_ok()
}

struct Lines<'a> {
    reading: &'a mut Reading,
    text: &'a Span,
    /// The text without its PEM blocks. Every line and word is borrowed from this.
    rest: &'a str,
    is_wireguard: bool,
    /// This is set while the lines belong to one of `PUBLIC_HEADINGS`.
    public_heading_indent: Option<usize>,
}

impl<'a> Lines<'a> {
    fn span(&self, part: &str) -> Span {
        let within = Span::of(self.text.layer, self.rest.as_bytes(), part.as_bytes());
        self.text.part(within.range)
    }

    /// Gives the part of the line that stays secret, besides the digits of its keys. Returns `None`
    /// if the line is not understood.
    fn read(&mut self, line: &'a str) -> Option<&'a str> {
        let (content, nothing) = (line.trim(), &line[..0]);
        let indent = line.len() - line.trim_start().len();
        let is_below_heading = self.public_heading_indent.is_some_and(|it| indent > it);
        if !is_below_heading || content.is_empty() {
            self.public_heading_indent = None;
        }
        // A key counts even if it has been commented out.
        if content.contains(AGE_IDENTITY) {
            return self.read_age_identity(content);
        }
        if let Some((name, value)) = content.split_once('=').filter(|_| self.is_wireguard) {
            let name = name.trim_start_matches(['#', ' ']).trim().to_lowercase();
            let value = value.split('#').next()?.trim();
            match &*name {
                "privatekey" => return self.read_wireguard_key(value, true).map(|()| nothing),
                "presharedkey" => return self.read_wireguard_key(value, false).map(|()| nothing),
                name if WIREGUARD_SETTINGS.contains(&name) => return Some(nothing),
                _ => {}
            }
        }
        if is_public_key(content) {
            self.reading.has_public_key = true;
        } else if content.starts_with('#') {
            self.read_age_recipient(content);
        } else if PUBLIC_HEADINGS.iter().any(|it| content.starts_with(it)) {
            self.public_heading_indent.get_or_insert(indent);
        } else if !(content.is_empty()
            || is_below_heading
            || is_wireguard_section(content)
            || is_secret_heading(content)
            || is_title(content))
        {
            return None;
        }
        Some(nothing)
    }

    /// Gives the key's checksum, which is as secret as the key.
    fn read_age_identity(&mut self, line: &'a str) -> Option<&'a str> {
        let word = line.trim_start_matches(['#', ' ']);
        let Span { layer, range } = self.span(word);
        let digits = Digits::bech32(self.reading.layers.bytes(layer), range);
        let span = digits.map(|digits| self.reading.layers.add_decoded(layer, digits));
        let Some(key) = span.and_then(Raw::x25519) else {
            self.reading.note_unparsed();
            return None;
        };
        self.reading.add_private_key(Box::new(key));
        Some(&word[word.len() - BECH32_CHECKSUM_DIGITS..])
    }

    /// The public key in a comment gets a layer, so that a twin can replace it.
    fn read_age_recipient(&mut self, comment: &str) {
        let word = comment.rsplit(' ').next().unwrap_or(comment);
        let (Span { layer, range }, layers) = (self.span(word), &mut self.reading.layers);
        if word.starts_with(AGE_RECIPIENT)
            && let Some(digits) = Digits::bech32(layers.bytes(layer), range)
        {
            let key = layers.add_decoded(layer, digits);
            layers.publish(key.layer, key.range);
        }
    }

    fn read_wireguard_key(&mut self, value: &str, is_private: bool) -> Option<()> {
        let (Span { layer, range }, layers) = (self.span(value), &mut self.reading.layers);
        let digits = Digits::base64(layers.bytes(layer), range, BASE64);
        let Some(digits) = digits.filter(|it| it.byte_count() == 32) else {
            self.reading.note_unparsed();
            return None;
        };
        let span = layers.add_decoded(layer, digits);
        let key: Box<dyn Key> = match is_private {
            true => Box::new(Raw::x25519(span)?),
            false => Box::new(Raw::decoded(span)),
        };
        self.reading.add_private_key(key);
        Some(())
    }
}

fn is_secret_heading(line: &str) -> bool {
    let heading = line.strip_suffix(':').unwrap_or_default();
    SECRET_HEADINGS.contains(&heading.trim_end_matches(char::is_numeric))
}

/// Recognises the first line of `openssl pkey -text`, such as `Private-Key: (2048 bit, 2 primes)`.
fn is_title(line: &str) -> bool {
    line.split_once("Private-Key:")
        .is_some_and(|(_, size)| size.is_empty() || size.starts_with(" (") && size.ends_with(')'))
}
