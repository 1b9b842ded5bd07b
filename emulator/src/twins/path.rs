//! Notices that a twin has taken another path through the program, as when its password is refused.
//! Its memory then says nothing about the run's.

use super::evidence::{Home, Occasion};
use super::recording::{KeptMoment, Output, Played, Recording};

/// A word this long is taken for data even if it has no digit.
const LEAST_DATA_BYTES: usize = 20;
/// A word of hex digits this long is not taken for an ordinary word, such as `added`.
const LEAST_HEX_BYTES: usize = 8;

/// Tells how `twin` has gone astray, if it has.
pub fn divergence(run: &Played, twin: &Played) -> Option<&'static str> {
    if twin.outcome.failure.is_some() {
        return Some("one of its steps failed");
    }
    let outputs = run.outputs().into_iter().zip(twin.outputs());
    if !outputs
        .into_iter()
        .all(|(own, other)| are_alike(&own, &other))
    {
        return Some("its output has other words");
    }
    run.recordings
        .iter()
        .find_map(|own| match twin.counterpart(own) {
            Some(other) if run.recordings.len() == twin.recordings.len() => {
                unmatched(own, other).or_else(|| unmatched(other, own))
            }
            _ => Some("it declared other secrets"),
        })
}

fn unmatched(own: &Recording, other: &Recording) -> Option<&'static str> {
    let registers = |it: &KeptMoment| {
        let homes = it.blocks.keys();
        homes
            .filter(|it| matches!(it, Home::Register { .. } | Home::SavedRegisters { .. }))
            .count()
    };
    own.moments.iter().find_map(|own| {
        let moment = &own.moment;
        match (other.counterpart(own), &moment.occasion) {
            (None, Occasion::Snapshot { .. }) => Some("it took other snapshots"),
            (None, Occasion::Release { .. }) if moment.is_whole => {
                Some("it gave back other memory")
            }
            (Some(other), _)
                if moment.is_whole
                    && (other.moment.layout, registers(other))
                        != (moment.layout, registers(own)) =>
            {
                Some("its memory is laid out differently")
            }
            _ => None,
        }
    })
}

/// Outputs are alike if they differ only in data, such as a hash, and not in what they say.
fn are_alike(own: &Output, other: &Output) -> bool {
    let is_text = |it: &Output| {
        let is_printable = |it: char| !it.is_control() || it.is_whitespace() || it == '\x1b';
        str::from_utf8(&it.masked).is_ok_and(|text| text.chars().all(is_printable))
    };
    if !is_text(own) || !is_text(other) {
        return own.bytes.len() == other.bytes.len();
    }
    let (own, other) = (words(&own.masked), words(&other.masked));
    let is_match = |(a, b): (&&[u8], &&[u8])| {
        let is_hex_pair = a.len() == b.len() && a.iter().chain(*b).all(u8::is_ascii_hexdigit);
        a == b || is_hex_pair || is_data(a) && is_data(b)
    };
    own.len() == other.len() && own.iter().zip(&other).all(is_match)
}

fn words(text: &[u8]) -> Vec<&[u8]> {
    let words = text.split(u8::is_ascii_whitespace);
    words.filter(|it| !it.is_empty()).collect()
}

fn is_data(word: &[u8]) -> bool {
    let mut hex_runs = word.split(|it| !it.is_ascii_hexdigit());
    word.len() >= LEAST_DATA_BYTES
        || word.iter().any(|it| *it == b'*' || it.is_ascii_digit())
        || hex_runs.any(|it| it.len() >= LEAST_HEX_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn alike(own: &[u8], other: &[u8]) -> bool {
        let output = |text: &[u8]| Output {
            bytes: text.to_vec(),
            masked: text.to_vec(),
        };
        are_alike(&output(own), &output(other))
    }

    #[test]
    fn outputs_may_differ_in_data() {
        assert!(alike(b"hash: ****0***\n", b"hash: ********\n"));
        assert!(alike(b"sum=912 ab 3f\n", b"sum=1044 07 ee\n"));
        assert!(alike(b"\x01\xff \n", b"\x80abc"));
    }

    #[test]
    fn outputs_may_not_differ_in_what_they_say() {
        assert!(!alike(b"access granted\n", b"access refused\n"));
        assert!(!alike(b"key ****\n", b"key refused\n"));
        assert!(!alike(b"", b"wrong\n"));
        assert!(!alike(b"\x01\xff\x02", b"wrong\n"));
    }
}
