//! Properties that hold for random secrets in every spelling.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const SPELLING_COUNT: usize = 12;

fn spell(secret: &[u8], spelling: usize, seed: u64) -> Memory {
    let text = str::from_utf8(secret);
    let mut choices = random(seed);
    match (spelling, text) {
        (1, Ok(text)) => utf16(text, u16::to_le_bytes),
        (2, Ok(text)) => utf16(text, u16::to_be_bytes),
        (3, Ok(text)) => utf32(text, u32::to_le_bytes),
        (4, Ok(text)) => utf32(text, u32::to_be_bytes),
        (5, _) => hex(secret),
        (6, _) => spelled(secret, |byte| format!("{byte:02X}").into()),
        (7 | 8, _) => {
            let data = clean(&b"ab"[..seed as usize % 3]) + plain(secret);
            base64(&data, if spelling == 7 { b"+/" } else { b"-_" })
        }
        (9, _) => spelled(secret, |byte| match (byte, choices.next().unwrap() % 4) {
            (b' ', 0) => b"+".into(),
            (_, 1) => format!("%{byte:02X}").into(),
            (b'%', _) | (_, 2) => format!("%{byte:02x}").into(),
            _ => vec![byte],
        }),
        (10, _) => fixnums(secret),
        _ => plain(secret),
    }
}

/// Generates binary, text and repetitive secrets, both shorter and longer than `CODE_COUNT`.
fn secrets() -> impl Strategy<Value = Vec<u8>> {
    let text = |letters: &'static str| {
        let letters: Vec<char> = letters.chars().collect();
        vec(proptest::sample::select(letters), 8..50)
            .prop_map(|text| String::from_iter(text).into_bytes())
    };
    prop_oneof![
        vec(any::<u8>(), 12..150),
        vec(b' '..=b'~', 6..90),
        text("aZ9 é€😀"),
        text("%25+ 3")
    ]
}

#[test]
fn the_shortest_secrets_are_read_in_every_spelling() {
    for secret in ["a", "é", "ab", "€", "😀", "12345", "€漢", "😀😎"] {
        let examiner = Examiner::new("secret", secret.as_bytes());
        for spelling in 0..SPELLING_COUNT {
            let rows = spell(secret.as_bytes(), spelling, 0)
                .examine(&examiner)
                .rows;
            assert!(
                !examiner.exposure(&rows, true).exposed.contains(&false),
                "{secret}, {spelling}: {}",
                summary(&rows)
            );
        }
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_whole_copy_is_exposed_whatever_its_tags(
        secret in secrets(),
        spelling in 0..SPELLING_COUNT,
        tag in prop_oneof![Just(None), Just(Some(0)), any::<u8>().prop_map(Some)],
        seed: u64,
    ) {
        let copy = spell(&secret, spelling, seed);
        let copy = match tag {
            Some(tag) => copy.retagged(tag),
            None => copy,
        };
        let around = |seed: u64| noise(seed, seed as usize % 90, |tag| tag * u8::from(seed & 1 == 0));
        let memory = around(seed) + copy + around(seed / 90);
        let examiner = Examiner::new("secret", &secret);
        let examined = memory.examine(&examiner);
        let whole = examined.rows.iter().find(|row| row.form.is_readable() && row.positions.len() == secret.len());
        prop_assert!(whole.is_some(), "{}", summary(&examined.rows));
        prop_assert_eq!(whole.unwrap().tracked, tag != Some(0));
        prop_assert_eq!(examined.partly_tainted_copies, 0);
    }

    #[test]
    fn rows_cover_any_debris_and_slices_lose_nothing(
        secret in secrets(),
        pieces in vec((0..SPELLING_COUNT, any::<u64>(), 0..300usize, 1..60usize, any::<Option<u8>>()), 1..12),
        cut in 0..40u64,
    ) {
        let mut memory = Memory::default();
        for (spelling, seed, start, length, tag) in pieces {
            let copy = spell(&secret, spelling, seed);
            let start = start % copy.bytes.len();
            let piece = copy.part(start..copy.bytes.len().min(start + length));
            memory = memory + tag.map_or(piece.clone(), |tag| piece.retagged(tag));
        }
        let examiner = Examiner::new("secret", &secret);
        for row in memory.examine(&examiner).rows {
            let cut = row.address + cut % row.length;
            let halves = [0..cut, cut..u64::MAX].map(|range| examiner.slice(&row, range, &memory.area()));
            prop_assert_eq!(halves[0].length + halves[1].length, row.length);
            prop_assert_eq!(examiner.exposure(&halves, true), examiner.exposure(&[row], true));
        }
    }
}
