//! A leak of a long secret is judged like the same leak of a short one.

use std::collections::BTreeSet;
use std::ops::Range;

use linger_keymap::key_for;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::offset::Offset;

/// The leaks are made from this many consecutive bytes of the secret.
const WINDOW: usize = 60;
const KIND_COUNT: usize = 13;

/// Bytes, each with the positions of the secret that it was made from.
#[derive(Clone, Default)]
struct Leak(Vec<(u8, Range<usize>)>);

impl Leak {
    /// Spells the bytes of `secret` at `positions` one by one.
    fn add(
        &mut self,
        secret: &[u8],
        positions: impl Iterator<Item = usize>,
        mut spell: impl FnMut(u8) -> Vec<u8>,
    ) {
        for at in positions {
            (self.0).extend(spell(secret[at]).into_iter().map(|it| (it, at..at + 1)));
        }
    }

    fn add_kind(&mut self, secret: &[u8], kind: usize, piece: Range<usize>) {
        let (same, mut key) = (|byte| vec![byte], random(piece.len() as u64));
        match kind {
            0 => self.add(secret, piece, same),
            1 => self.add(secret, piece.rev(), same),
            2 => self.add(secret, piece.step_by(2), same),
            3 => self.add(secret, piece.step_by(7), |byte| vec![byte, 0, 0, 0]),
            4 => self.add(secret, piece, |byte| format!("{byte:02x}").into()),
            5 => self.add(secret, piece, |byte| format!("%{byte:02X}").into()),
            6 => self.add(secret, piece, |it| vec![key_for(it).unwrap().make_code]),
            7 => self.add(secret, piece, |byte| vec![byte ^ 0xd5]),
            8 => self.add(secret, piece, |byte| vec![byte ^ key.next().unwrap()]),
            9 => self.add(secret, piece.step_by(2), |byte| vec![0, byte]),
            10 => self.add(secret, piece.step_by(3), |byte| vec![byte, 0]),
            11 => self.add(secret, piece.step_by(2), |byte| {
                (u64::from(byte) << 2 | 2).to_le_bytes().into()
            }),
            _ => {
                // A last digit that is padded with zeros would match only at the secret's end.
                let piece = piece.start..piece.end - piece.len() % 3;
                let digits = base64(&plain(&secret[piece.clone()]), b"+/").bytes;
                let source = |at: usize| piece.start + at * 6 / 8;
                let end = |at: usize| piece.end.min(piece.start + (at * 6 + 6).div_ceil(8));
                let sources = (0..).map(|at| source(at)..end(at));
                self.0.extend(digits.into_iter().zip(sources));
            }
        }
        self.0.extend([(0, 0..0), (0, 0..0)]);
    }

    fn rows(&self, examiner: &Examiner, offset: fn(usize) -> Offset) -> Vec<Row> {
        let tagged = (self.0.iter()).map(|(byte, from)| (*byte, tag::of_positions(from.clone())));
        let memory = Memory::from_iter(tagged);
        let offset_at = |address: u64| offset(self.0[(address - BASE) as usize].1.start);
        let is_long = crate::offset::is_needed_for(examiner.secret_length());
        let area = Area {
            offsets: is_long.then_some(&offset_at),
            ..memory.area()
        };
        let rows = joined(examiner, &area).rows;
        for row in &rows {
            let cut = row.address + row.length / 2;
            let halves = [0..cut, cut..u64::MAX].map(|range| examiner.slice(row, range, &area));
            let positions = BTreeSet::from_iter(halves.iter().flat_map(|it| &it.positions));
            let lost = row.positions.iter().find(|it| !positions.contains(it));
            assert_eq!((lost, positions.len()), (None, row.positions.len()));
        }
        rows
    }
}

fn text(seed: u64, length: usize) -> Vec<u8> {
    Vec::from_iter(random(seed).map(|it| b'!' + it % 94).take(length))
}

fn examiner_of(secret: &[u8], is_typed: bool) -> Examiner {
    let mut examiner = Examiner::new("secret", secret);
    examiner.set_typed(is_typed);
    examiner
}

fn exposed(rows: &[Row]) -> Vec<u32> {
    let readable = rows.iter().filter(|row| row.form.is_readable());
    Vec::from_iter(BTreeSet::from_iter(
        readable.flat_map(|it| it.positions.clone()),
    ))
}

#[test]
fn the_same_leak_gives_the_same_rows_at_any_length() {
    // Each secret has the same window, at a place where its tags wrap around if they can.
    let secrets = [(69, 3), (70, 5), (71, 11), (140, 47), (5000, 4321)].map(|(length, start)| {
        let mut secret = text(length as u64, length);
        secret[start..start + WINDOW].copy_from_slice(&text(1, WINDOW));
        (examiner_of(&secret, true), secret, start)
    });
    let config = Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let lengths = prop_oneof![1..4usize, 1..WINDOW];
    proptest!(config, |(pieces in vec((0..KIND_COUNT, 0..WINDOW, lengths), 1..5))| {
        let described = secrets.each_ref().map(|(examiner, secret, start)| {
            let mut leak = Leak::default();
            for &(kind, first, length) in &pieces {
                leak.add_kind(secret, kind, start + first..start + WINDOW.min(first + length));
            }
            let rows = leak.rows(examiner, Offset::at);
            let in_window = |row: &Row| {
                Vec::from_iter(row.positions.iter().map(|&it| i64::from(it) - *start as i64))
            };
            (summary(&rows), Vec::from_iter(rows.iter().map(in_window)))
        });
        for other in &described[1..] {
            prop_assert_eq!(other, &described[0]);
        }
    });
}

#[test]
fn short_pieces_of_a_long_secret_have_their_true_positions() {
    for length in [71, 128, 4096, 100_000] {
        let secret = text(2, length);
        let examiner = examiner_of(&secret, false);
        let cases = [
            (0, length - 1..length, 1),
            (0, length - 3..length, 1),
            (1, 0..length, 1),
            (2, 0..length, 2),
            (4, length - 1..length, 1),
        ];
        for (kind, piece, step) in cases {
            let mut leak = Leak::default();
            leak.add_kind(&secret, kind, piece.clone());
            let expected = piece.step_by(step).map(|it| it as u32);
            let found = exposed(&leak.rows(&examiner, Offset::at));
            assert!(expected.eq(found), "{length} bytes, kind {kind}");
        }
    }
}

#[test]
fn a_hint_is_reported_only_where_the_content_confirms_it() {
    let secret = text(3, 1000);
    let examiner = examiner_of(&secret, false);
    let mut leak = Leak::default();
    leak.add_kind(&secret, 0, 900..901);
    leak.add_kind(&secret, 7, 500..504);
    let rows = |offset| summary(&leak.rows(&examiner, offset));
    assert_eq!(rows(Offset::at), "plain 0+1 =1, transformed 3+4 =4");
    let hinted = rows(|it| Offset::at(it).doubted());
    assert_eq!(hinted, "plain 0+1 =1, transformed 3+4 =0");
    let wrong = rows(|it| Offset::at(it + 70).doubted());
    assert_eq!(wrong, "transformed 0+1 =0, transformed 3+4 =0");
}

#[test]
fn bytes_whose_offsets_were_lost_are_recoverable_if_they_may_be_plain() {
    let secret = text(3, 1000);
    let mut leak = Leak::default();
    leak.add_kind(&secret, 0, 900..902);
    leak.add_kind(&secret, 7, 500..504);
    let rows = leak.rows(&examiner_of(&secret, false), |_| Offset::UNKNOWN.or_lost());
    assert_eq!(summary(&rows), "transformed 0+2 =0, transformed 4+4 =0");
    assert!(rows[0].is_recoverable() && !rows[1].is_recoverable());
}

#[test]
fn a_ciphertext_of_a_long_secret_is_not_readable() {
    let secret = Vec::from_iter(random(4).take(1 << 20));
    let mut leak = Leak::default();
    let ends = [0, 300, 1300, 5000, secret.len()];
    for part in ends.windows(2) {
        leak.add_kind(&secret, 8, part[0]..part[1]);
    }
    let rows = leak.rows(&examiner_of(&secret, false), Offset::at);
    let positions = rows.iter().flat_map(|row| &row.positions);
    assert!(positions.copied().eq(0..secret.len() as u32));
    assert_eq!(exposed(&rows), [0; 0]);
}
