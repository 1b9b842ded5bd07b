//! Copies of a key file, whose public parts are not tainted.

use linger_records::Decoded;

use super::*;

/// The label, the line breaks and the bytes in brackets are public.
const FILE: &[u8] = b"-BEGIN KEY-\nZq7vK2xW9pLm4RtY\nHn3bT8cJ1uFs6DeA\n[5gQw0oXi7Mz]\n";

fn decoded() -> Decoded {
    Decoded {
        public_positions: vec![0..12, 28..29, 45..FILE.len() as u32],
        ..Decoded::default()
    }
}

fn examiner() -> Examiner {
    Examiner::new("key", FILE).with_public_parts(&decoded())
}

/// The file as it enters the guest.
fn copy() -> Memory {
    let mut copy = plain(FILE);
    for position in decoded().public_positions.into_iter().flatten() {
        copy.tags[position as usize] = 0;
    }
    copy
}

fn exposed_bytes(rows: &[Row]) -> usize {
    let exposed = examiner().exposure(rows, true).exposed;
    exposed.into_iter().filter(|&it| it).count()
}

#[test]
fn a_whole_copy_is_one_row_and_has_lost_no_taint() {
    let found = copy().examine(&examiner());
    assert_eq!(summary(&found.rows), "plain 0+60 =60");
    assert_eq!(found.partly_tainted_copies, 0);
    assert_eq!(exposed_bytes(&found.rows), 60);

    let mut damaged = copy();
    damaged.tags[20] = 0;
    assert_eq!(damaged.examine(&examiner()).partly_tainted_copies, 1);
    let untainted = clean(FILE).examine(&examiner());
    assert_eq!(summary(&untainted.rows), "untracked plain 0+60 =60");
}

#[test]
fn the_lines_of_a_piece_are_one_row() {
    let rows = copy().part(20..40).examine(&examiner()).rows;
    assert_eq!(summary(&rows), "plain 0+20 =20");
    assert_eq!(exposed_bytes(&rows), 19);
    assert_eq!(
        exposed_bytes(&copy().part(12..45).examine(&examiner()).rows),
        60
    );

    let apart = copy().part(20..28) + clean(b"?") + copy().part(29..40);
    assert_eq!(apart.examine(&examiner()).rows.len(), 2);
}

#[test]
fn public_bytes_are_not_recoverable_even_with_excess_taint() {
    let is_recoverable = |end: usize, examiner: &Examiner| {
        let rows = tagged(&FILE[..end], MIXED).examine(examiner).rows;
        rows.iter().any(Row::is_recoverable)
    };
    assert!(!is_recoverable(12, &examiner()) && !is_recoverable(13, &examiner()));
    assert!(is_recoverable(16, &examiner()) && is_recoverable(12, &Examiner::new("key", FILE)));
}

#[test]
fn the_public_end_of_a_whole_copy_is_not_recoverable_by_itself() {
    let (copy, examiner) = (copy(), examiner());
    let whole = copy.examine(&examiner).rows.remove(0);
    let slice = |end| examiner.slice(&whole, BASE..BASE + end, &copy.area());
    assert!(!slice(12).is_recoverable() && slice(20).is_recoverable());
}

#[test]
fn the_ciphertext_of_an_opened_key_is_not_recoverable() {
    let examiner = Examiner::new("key", FILE).with_public_parts(&Decoded {
        ciphertext_positions: vec![12..28, 29..45],
        ..decoded()
    });
    let rows = copy().examine(&examiner).rows;
    assert!(!rows.is_empty() && !rows.iter().any(Row::is_recoverable));
}
