//! Makes up a secret's *twin*: another value of the same shape, which a program is likely to treat
//! in the same way.

use crate::script::Secret;
use crate::seeded;

const DIGITS: &[u8] = b"0123456789";
/// A shorter text that has only hex digits is taken for a word, such as `face`.
const LEAST_HEX_DIGITS: usize = 8;

/// Gives the twin of each secret, in order. The values in `given` are used where there are any.
pub(crate) fn of_each(secrets: &[Secret], given: &[Secret], seed: u64) -> Vec<Secret> {
    let twin = |secret: &Secret| match given.iter().find(|it| it.name == secret.name) {
        Some(given) => given.clone(),
        None => Secret::new(secret.name.clone(), make_up_twin(&secret.value, seed)),
    };
    secrets.iter().map(twin).collect()
}

/// Gives a value of the same length that differs in every byte. In a text, each character keeps its
/// class, and white space and final `=` signs stay, because programs parse by them.
///
/// Equal values get equal twins, so a password still matches its confirmation.
pub fn make_up_twin(value: &[u8], seed: u64) -> Vec<u8> {
    let is_printable = |it: char| !it.is_control() || it.is_ascii_whitespace();
    let trimmed = value.trim_ascii_end();
    let is_text = str::from_utf8(value).is_ok_and(|text| text.chars().all(is_printable));
    let is_hex = trimmed.len() >= LEAST_HEX_DIGITS && trimmed.iter().all(u8::is_ascii_hexdigit);
    let padding = trimmed
        .iter()
        .rposition(|&it| it != b'=')
        .map_or(value.len(), |last| last + 1);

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
                // A number with a leading zero would lose a digit if it were parsed.
                b'1'..=b'9' if at == 0 => &DIGITS[1..],
                _ => class_of(byte, is_hex),
            };
            other_member(class, byte, die)
        });
    twin.collect()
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
