//! Makes up a secret's *twin*: another value of the same shape, which a program is likely to treat
//! in the same way.

use crate::script::Secret;
use crate::seeded;

const DIGITS: &[u8] = b"0123456789";
/// A shorter text that has only hex digits is taken for a word, such as `face`.
const LEAST_HEX_DIGITS: usize = 8;
/// A shorter text that could be base64 is taken for a password.
const LEAST_BASE64_DIGITS: usize = 22;

/// Gives the twin of each secret, in order. The values in `given` are used where there are any.
/// `unchanged` are the secrets that have no twin, but may be the passphrase of a key.
pub(crate) fn of_each(
    secrets: &[Secret],
    unchanged: &[Secret],
    given: &[Secret],
    seed: u64,
) -> Vec<Secret> {
    let given = |secret: &Secret| given.iter().find(|it| it.name == secret.name).cloned();
    let twin = |secret: &Secret, passphrases: &[&[u8]], twin_passphrases: &[&[u8]]| {
        given(secret).unwrap_or_else(|| {
            let value = linger_key_files::twin(&secret.value, passphrases, twin_passphrases, seed);
            let value = value.unwrap_or_else(|| of_same_shape(&secret.value, seed));
            Secret::new(secret.name.clone(), value)
        })
    };
    // The twin of an encrypted key must open with the twin of its passphrase.
    let others = || secrets.iter().filter(|it| !it.is_key_file());
    let other_twins = others().map(|it| twin(it, &[], &[]));
    let other_twins = Vec::from_iter(other_twins.chain(unchanged.iter().cloned()));
    let passphrases = Vec::from_iter(others().chain(unchanged).map(|it| &it.value[..]));
    let twin_passphrases = Vec::from_iter(other_twins.iter().map(|it| &it.value[..]));
    let opened = |secret| {
        let mut twin = twin(secret, &passphrases, &twin_passphrases);
        twin.open_with(&other_twins);
        twin
    };
    secrets.iter().map(opened).collect()
}

/// Gives another value of the same length. For a key file, that has new keys of the same types.
///
/// Equal values get equal twins, so a password still matches its confirmation.
pub fn make_up_twin(value: &[u8], seed: u64) -> Vec<u8> {
    linger_key_files::twin(value, &[], &[], seed).unwrap_or_else(|| of_same_shape(value, seed))
}

/// Gives a value that differs in every byte. In a text, each character keeps its class, and white
/// space and final `=` signs stay, because programs parse by them.
fn of_same_shape(value: &[u8], seed: u64) -> Vec<u8> {
    let is_printable = |it: char| !it.is_control() || it.is_ascii_whitespace();
    let trimmed = value.trim_ascii_end();
    let is_text = str::from_utf8(value).is_ok_and(|text| text.chars().all(is_printable));
    let is_separator = |it: &u8| it.is_ascii_whitespace() || *it == b':';
    let groups = trimmed.split(is_separator);
    let hex = Vec::from_iter(groups.flat_map(|it| it.strip_prefix(b"0x").unwrap_or(it)));
    let is_hex = hex.len() >= LEAST_HEX_DIGITS && hex.iter().all(|it| it.is_ascii_hexdigit());
    let is_hex_syntax = |at: usize| value[at..].starts_with(b"0x") || b":x".contains(&value[at]);
    let padding = trimmed
        .iter()
        .rposition(|&it| it != b'=')
        .map_or(value.len(), |last| last + 1);
    let last_digits = last_base64_digits(&value[..padding]).filter(|_| !is_hex);

    let dice = seeded::bytes(seed, "twin", value.len());
    let twin = value
        .iter()
        .zip(dice)
        .enumerate()
        .map(|(at, (&byte, die))| {
            if !is_text {
                return other_byte(byte, die);
            }
            let class = match byte {
                _ if at >= padding || byte.is_ascii_whitespace() => return byte,
                _ if is_hex && is_hex_syntax(at) => return byte,
                _ if let Some(digits) = last_digits.filter(|_| at + 1 == padding) => digits,
                // A number with a leading zero would lose a digit if it were parsed.
                b'1'..=b'9' if at == 0 => &DIGITS[1..],
                _ => class_of(byte, is_hex),
            };
            other_member(class, byte, die)
        });
    twin.collect()
}

/// The last digit of base64 may have bits to spare, and a strict decoder, such as WireGuard's, wants
/// them to be zero. If `text` ends so, this gives the digits of the same class that do too.
fn last_base64_digits(text: &[u8]) -> Option<&'static [u8]> {
    let digits = || text.iter().filter(|it| !it.is_ascii_whitespace());
    let is_base64 = digits().all(|it| it.is_ascii_alphanumeric() || b"+/-_".contains(it));
    let classes: &[&[u8]] = match digits().count() {
        count if !is_base64 || count < LEAST_BASE64_DIGITS => &[],
        count if count % 4 == 2 => &[b"AQ", b"gw"],
        count if count % 4 == 3 => &[b"AEIMQUY", b"cgkosw", b"048"],
        _ => &[],
    };
    let last = text.last()?;
    classes.iter().copied().find(|class| class.contains(last))
}

fn class_of(byte: u8, is_hex: bool) -> &'static [u8] {
    match byte {
        b'0'..=b'9' => DIGITS,
        b'a'..=b'f' if is_hex => b"abcdef",
        b'A'..=b'F' if is_hex => b"ABCDEF",
        b'a'..=b'z' => b"abcdefghijklmnopqrstuvwxyz",
        b'A'..=b'Z' => b"ABCDEFGHIJKLMNOPQRSTUVWXYZ",
        // These are the signs of the two base64 alphabets, and the others that a URL does not escape.
        b'+' | b'/' => b"+/",
        b'-' | b'_' => b"-_",
        b'.' | b'~' => b".~",
        // A shell and a string literal take these signs as they are.
        ..0x80 => b",:@^",
        // Any choice among these gives a valid character of the same length in UTF-8.
        0x80..0xc0 => b"\xa0\xa1\xa2\xa3\xa4\xa5\xa6\xa7\xa8\xa9\xaa\xab\xac\xad\xae\xaf",
        0xc0..0xe0 => b"\xc3\xd0",
        0xe0..0xf0 => b"\xe5\xe6\xe7\xe8",
        0xf0.. => b"\xf0\xf1",
    }
}

/// Prefers a member whose lowest bit differs, so that even a leak of that one bit shows. It should
/// differ in other bits too, or a copy in which a flag has replaced one bit would look the same.
fn other_member(class: &[u8], byte: u8, die: u8) -> u8 {
    let merit = |member: &u8| ((member ^ byte) & 1, (member ^ byte).count_ones().min(3));
    let best = class.iter().map(merit).max();
    let mut others = class.iter().filter(|it| Some(merit(it)) == best);
    let chosen = usize::from(die) % others.clone().count();
    *others.nth(chosen).expect("every class has two members")
}

/// Flips the lowest and the highest bit, and others at random. The result never ends a C string or
/// a line.
fn other_byte(byte: u8, die: u8) -> u8 {
    match byte ^ (die | 0x81) {
        ending @ (0 | b'\n' | b'\r') => ending | 0x40,
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    fn twins(value: impl AsRef<[u8]>) -> impl Iterator<Item = Vec<u8>> {
        (0..200).map(move |seed| make_up_twin(value.as_ref(), seed))
    }

    #[test]
    fn a_text_keeps_its_classes_and_differs_everywhere() {
        let text = Vec::from_iter((b'!'..=b'~').chain("éЖ密🔑".bytes()));
        let class = |it: char| {
            let ascii = [
                it.is_ascii_digit(),
                it.is_ascii_lowercase(),
                it.is_ascii_uppercase(),
            ];
            (ascii, it.len_utf8())
        };
        let classes =
            |text: &[u8]| Vec::from_iter(str::from_utf8(text).unwrap().chars().map(class));
        for twin in twins(&text) {
            assert_eq!(classes(&twin), classes(&text));
            assert!(twin.iter().zip(&text).all(|(a, b)| a != b));
        }
    }

    #[test]
    fn a_letter_differs_in_its_lowest_bit_and_in_others() {
        let letters = Vec::from_iter((b'a'..=b'z').chain(b'A'..=b'Z'));
        for twin in twins(&letters) {
            let mut changes = twin.iter().zip(&letters).map(|(a, b)| a ^ b);
            assert!(changes.all(|bits| bits & 1 == 1 && bits.count_ones() >= 3));
        }
    }

    #[test]
    fn what_a_program_parses_by_is_kept() {
        assert!(
            twins("9f3c71e8a54d02b6\n").all(|it| hex::decode(&it[..16]).is_ok() && it[16] == b'\n')
        );
        assert!(twins("ab cd==\n").all(|it| it[2] == b' ' && it.ends_with(b"==\n")));
        let bytes = |text: &[u8]| linger_key_files::decode(text, &[]).values[0].bytes.len();
        for text in ["0x9f3c71e8a54d02b6", "9F:3C:71:E8:A5:4D:02:B6"] {
            assert!(twins(text).all(|it| bytes(&it) == 8 && it[..3] != text.as_bytes()[..3]));
        }
        for length in [16, 32] {
            let key = STANDARD.encode(seeded::bytes(1, "key", length));
            assert!(twins(key).all(|it| STANDARD.decode(it).is_ok()));
        }
        assert!(twins("1821").all(|it| it[0] != b'0'));
    }

    #[test]
    fn binary_data_differs_everywhere_and_ends_no_string() {
        let data = Vec::from_iter(0..=u8::MAX);
        for twin in twins(&data) {
            assert!(
                twin.iter()
                    .zip(&data)
                    .all(|(a, b)| a != b && !b"\0\n\r".contains(a))
            );
        }
    }

    #[test]
    fn the_seed_chooses_the_twin() {
        let twin = |seed| make_up_twin(b"Zq7vK2xW9pLm4RtY", seed);
        assert_eq!(twin(1), twin(1));
        assert_ne!(twin(1), twin(2));
    }
}
