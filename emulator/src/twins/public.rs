//! Tells which of the bytes that differ between twins are public.
//!
//! A byte and the twin's byte at the same address make a *pair*. The texts that the two runs have
//! given out make pairs too, and so do the numbers that those texts spell. Bytes are public if their
//! pairs stand in the same order in such a text. A match must hold in both runs at once, so even a
//! short one is seldom chance.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use linger_records::Direction;
use linger_scenario_format::script::Secret;
use rustc_hash::FxHashSet;

use super::recording::Played;

pub type Pair = [u8; 2];

/// This many pairs in a row are public wherever they stand.
pub const WINDOW: usize = 4;
/// This bounds the host's memory. Text beyond it is not taken to be public.
const MAX_WINDOWS: usize = 1 << 22;
/// Fewer pairs are public only if nothing beside them differs, and only while the texts have at most
/// this many different pieces of that length, because many pieces would match anything.
const MAX_SHORT_PIECES: [usize; WINDOW - 1] = [1 << 10, 1 << 16, 1 << 16];

#[derive(Default)]
pub struct Public {
    windows: FxHashSet<[Pair; WINDOW]>,
    /// The pieces of one, two and three pairs.
    short: [FxHashSet<Vec<Pair>>; WINDOW - 1],
    /// The pairs that the secrets themselves make.
    of_secrets: FxHashSet<Pair>,
    /// The windows of the secrets themselves. Giving these out does not make them public.
    withheld: FxHashSet<[Pair; WINDOW]>,
}

/// The shorter text continues with zeros, as it does in a fresh buffer.
pub fn pairs(own: &[u8], other: &[u8]) -> Vec<Pair> {
    let pair = |at| [own, other].map(|it: &[u8]| it.get(at).copied().unwrap_or(0));
    (0..own.len().max(other.len())).map(pair).collect()
}

impl Public {
    /// `secrets` has each secret as it is in the run and in the twin.
    pub fn of(run: &Played, twin: &Played, secrets: &[[&Secret; 2]]) -> Self {
        let mut public = Self::default();
        for [own, other] in secrets {
            public.of_secrets.extend(pairs(&own.value, &other.value));
            public.add_public_parts(own, other);
        }
        public.withhold(secrets.iter().map(|it| it.map(|it| &it.value[..])));
        let [own, other] = [run, twin].map(|played| {
            let first = played.recordings.first();
            let outputs = first
                .iter()
                .flat_map(|it| &it.outputs.0)
                .map(|it| &it.bytes[..]);
            let declared = first
                .iter()
                .flat_map(|it| &it.declared_public)
                .map(|it| &it[..]);
            let packets = played.outcome.findings.packets.iter();
            let sent = packets.filter(|it| it.direction == Direction::Out);
            [
                Vec::from_iter(outputs),
                declared.collect(),
                sent.map(|it| &it.content[..]).collect(),
            ]
        });
        let texts = own
            .iter()
            .zip(&other)
            .flat_map(|(own, other)| own.iter().zip(other));
        texts.for_each(|(own, other)| public.add_text(own, other));
        public
    }

    /// Keeps later texts from making the secrets public, apart from what is public already.
    fn withhold<'a>(&mut self, secrets: impl Iterator<Item = [&'a [u8]; 2]>) {
        let mut printed = Self::default();
        for [own, other] in secrets {
            printed.add_text(own, other);
            for spell in [hex::encode::<&[u8]>, hex::encode_upper::<&[u8]>] {
                printed.add(&pairs(spell(own).as_bytes(), spell(other).as_bytes()));
            }
        }
        self.withheld = &printed.windows - &self.windows;
    }

    /// Adds the public halves of two keys, and the text in which their files spell them.
    fn add_public_parts(&mut self, own: &Secret, other: &Secret) {
        let values = own.decoded.public_values.iter();
        for (own, other) in values.zip(&other.decoded.public_values) {
            self.add_number(&pairs(own, other));
        }
        let mut text = Vec::new();
        for (at, pair) in (0..).zip(pairs(&own.value, &other.value)) {
            match own.decoded.is_harmless(at) && other.decoded.is_harmless(at) {
                true => text.push(pair),
                false => self.add(&std::mem::take(&mut text)),
            }
        }
        self.add(&text);
    }

    fn add_text(&mut self, own: &[u8], other: &[u8]) {
        if own == other {
            return;
        }
        let whole = pairs(own, other);
        self.add_number(&whole);
        let lines = |text| <[u8]>::split_inclusive(text, |&it| it == b'\n');
        for (own, other) in lines(own).zip(lines(other)).filter(|(a, b)| a != b) {
            if self.windows.len() >= MAX_WINDOWS {
                return;
            }
            let line = pairs(own, other);
            self.add(&line);
            self.add_hex(&line);
            self.add_words(own, other);
        }
        self.add_base64(&whole);
    }

    fn add_hex(&mut self, line: &[Pair]) {
        let digit = |it: u8| char::from(it).to_digit(16).unwrap_or(0) as u8;
        let decode = |digits: &[Pair]| -> Vec<Pair> {
            let bytes = digits.as_chunks().0.iter();
            bytes
                .map(|[high, low]| [0, 1].map(|run| digit(high[run]) << 4 | digit(low[run])))
                .collect()
        };
        let runs = || line.split(|pair| !pair.iter().all(u8::is_ascii_hexdigit));
        for run in runs().filter(|it| it.len() > 2) {
            // A label before the number may end in a letter that is a hex digit too.
            self.add_number(&decode(&run[run.len() % 2..]));
        }
        let separated = runs().filter(|it| it.len() == 2).flat_map(decode);
        self.add_number(&Vec::from_iter(separated));
    }

    fn add_base64(&mut self, text: &[Pair]) {
        let is_digit = |it: &u8| it.is_ascii_alphanumeric() || b"+/-_".contains(it);
        for run in text.split(|pair| !pair.iter().all(is_digit)) {
            let decode = |side: usize| {
                let digits = run.iter().map(|pair| match pair[side] {
                    b'-' => b'+',
                    b'_' => b'/',
                    digit => digit,
                });
                STANDARD_NO_PAD.decode(Vec::from_iter(digits))
            };
            let is_hex = run.as_flattened().iter().all(u8::is_ascii_hexdigit);
            if let (false, Ok(own), Ok(other)) = (is_hex, decode(0), decode(1)) {
                self.add_number(&pairs(&own, &other));
            }
        }
    }

    /// Words may have other lengths in the twin, and so other offsets in their line.
    fn add_words(&mut self, own: &[u8], other: &[u8]) {
        let words = |line| {
            let words = <[u8]>::split(line, |it| !it.is_ascii_alphanumeric());
            words.filter(|it| !it.is_empty())
        };
        for (own, other) in words(own).zip(words(other)).filter(|(a, b)| a != b) {
            self.add(&pairs(own, other));
            // `printf` makes a number's digits from the last one back.
            let ends = own.iter().rev().zip(other.iter().rev());
            self.add(&Vec::from_iter(ends.rev().map(|(&a, &b)| [a, b])));
            for radix in [10, 16] {
                let number = |word: &[u8]| {
                    let digits = word.strip_prefix(b"0x").unwrap_or(word);
                    u128::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
                };
                if let (Some(own), Some(other)) = (number(own), number(other)) {
                    let size = (own | other)
                        .checked_ilog2()
                        .map_or(0, |bit| bit as usize / 8 + 1);
                    self.add_number(&pairs(&own.to_le_bytes(), &other.to_le_bytes())[..size]);
                }
            }
        }
    }

    /// Adds bytes in the orders in which a program may hold them: as they are, reversed, and as
    /// words of 32 or 64 bits.
    fn add_number(&mut self, bytes: &[Pair]) {
        self.add(bytes);
        for word in [4, 8, bytes.len().max(1)] {
            let swapped = bytes.chunks(word).flat_map(|it| it.iter().rev().copied());
            self.add(&Vec::from_iter(swapped));
        }
    }

    /// Adds the parts of a text that lie between the pieces of the secrets.
    fn add(&mut self, text: &[Pair]) {
        let mut start = 0;
        for (at, window) in text.windows(WINDOW).enumerate() {
            if (window.first_chunk()).is_some_and(|it| self.withheld.contains(it)) {
                self.add_whole(&text[start.min(at)..at]);
                start = at + WINDOW;
            }
        }
        self.add_whole(&text[start..]);
    }

    fn add_whole(&mut self, text: &[Pair]) {
        let room = MAX_WINDOWS.saturating_sub(self.windows.len());
        let windows = text.windows(WINDOW).filter(|it| differs(it)).take(room);
        self.windows
            .extend(windows.filter_map(|it| it.first_chunk()));
        for (length, (pieces, most)) in (1..).zip(self.short.iter_mut().zip(MAX_SHORT_PIECES)) {
            for piece in text.windows(length).filter(|it| differs(it)) {
                if pieces.len() > most {
                    break;
                }
                pieces.insert(piece.to_vec());
            }
        }
    }

    /// Tells for each pair whether it differs and is not public.
    pub fn secret_bytes(&self, memory: &[Pair]) -> Vec<bool> {
        let mut is_secret = Vec::from_iter(memory.iter().map(|[own, other]| own != other));
        for (start, window) in memory.windows(WINDOW).enumerate() {
            if differs(window)
                && window
                    .first_chunk()
                    .is_some_and(|it| self.windows.contains(it))
            {
                is_secret[start..start + WINDOW].fill(false);
            }
        }
        let mut start = 0;
        for run in memory.chunk_by(|a, b| (a[0] == a[1]) == (b[0] == b[1])) {
            if self.is_short_piece(run) {
                is_secret[start..start + run.len()].fill(false);
            }
            start += run.len();
        }
        is_secret
    }

    fn is_short_piece(&self, run: &[Pair]) -> bool {
        // A lone character of the secret, or a flag that only one run has set, is the typical trace
        // of a hidden flow.
        let is_suspect =
            matches!(run, [only] if only.contains(&0) || self.of_secrets.contains(only));
        let mut known = self.short.iter().zip(MAX_SHORT_PIECES).skip(run.len() - 1);
        !is_suspect
            && known
                .next()
                .is_some_and(|(pieces, most)| pieces.len() <= most && pieces.contains(run))
    }
}

fn differs(pairs: &[Pair]) -> bool {
    pairs.iter().any(|[own, other]| own != other)
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN: [u8; 8] = [0x9f, 0x3c, 0x71, 0xe8, 0xa5, 0x4d, 0x02, 0xb6];
    const OTHER: [u8; 8] = [0xc7, 0x19, 0x8e, 0x5a, 0xf4, 0x6b, 0x3d, 0x20];

    /// Counts the bytes that are not public, once `spell` has given out `OWN` and `OTHER`.
    fn secret_bytes(spell: fn([u8; 8]) -> String, own: &[u8], other: &[u8]) -> usize {
        let mut public = Public::default();
        public.add_text(spell(OWN).as_bytes(), spell(OTHER).as_bytes());
        let found = public.secret_bytes(&pairs(own, other));
        found.into_iter().filter(|it| *it).count()
    }

    #[test]
    fn a_value_is_public_in_each_way_that_it_can_be_printed() {
        let spellings: [fn([u8; 8]) -> String; 5] = [
            |it| format!("digest: {}\n", hex::encode(it)),
            |it| format!("{:#x}\n", u64::from_le_bytes(it)),
            |it| format!("sum={}\n", u64::from_le_bytes(it)),
            |it| it.map(|byte| format!("{byte:02X}")).join(":"),
            |it| format!("key {}=\n", STANDARD_NO_PAD.encode(it)),
        ];
        for spell in spellings {
            assert_eq!(secret_bytes(spell, &OWN, &OTHER), 0, "{}", spell(OWN));
            assert_eq!(secret_bytes(spell, &OWN[7..], &OTHER[7..]), 0);
            assert_eq!(
                secret_bytes(spell, spell(OWN).as_bytes(), spell(OTHER).as_bytes()),
                0
            );
            assert_eq!(secret_bytes(spell, b"Zq7vK2xW", b"Kt2mX9eB"), 8);
        }
    }

    #[test]
    fn a_match_in_only_one_run_or_at_two_offsets_is_not_public() {
        assert_eq!(secret_bytes(hex::encode, &OWN, b"Kt2mX9eB"), 8);
        assert_eq!(secret_bytes(hex::encode, &OWN[1..], &OTHER[..7]), 7);
    }

    #[test]
    fn printing_the_secret_makes_only_the_text_around_it_public() {
        let (own, other) = (b"Zq7vK2xW", b"Kt2mX9eB");
        let mut public = Public::default();
        public.withhold([[&own[..], &other[..]]].into_iter());
        public.add_text(b"Zq7vK2xW 9f3c71e8\n", b"Kt2mX9eB c7198e5a\n");
        for length in 1..=own.len() {
            let found = public.secret_bytes(&pairs(&own[..length], &other[..length]));
            assert_eq!(found, vec![true; length]);
        }
        assert_eq!(
            public.secret_bytes(&pairs(&OWN[..4], &OTHER[..4])),
            [false; 4]
        );
    }

    #[test]
    fn a_lone_flag_or_character_of_the_secret_is_not_public() {
        let mut public = Public::default();
        public.add_text(b"1 a7", b"0 c2");
        public.of_secrets.insert(*b"ac");
        let found = public.secret_bytes(&pairs(b"\x01.a.7", b"\x00.c.2"));
        assert_eq!(found, [true, false, true, false, false]);
    }
}
