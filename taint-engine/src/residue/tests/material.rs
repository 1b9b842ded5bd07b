//! Material takes its bytes from unreadable rows, and leaves the readable ones alone.

use linger_material::Subject;
use linger_records::Decoded;

use super::*;

fn examiner() -> Examiner {
    Examiner::new("pw", SECRET).with_material(SECRET, &Decoded::default())
}

fn materials(rows: &[Row]) -> Vec<&str> {
    rows.iter()
        .filter_map(|it| it.assessment.material.as_deref())
        .collect()
}

fn masked() -> Memory {
    let pad = Vec::from_iter(SECRET.iter().map(|it| it ^ 0x5c));
    tagged(&[1; 20], MIXED) + tagged(&pad, MIXED) + tagged(&[2; 30], MIXED)
}

#[test]
fn a_piece_of_material_splits_the_row_that_it_lies_in() {
    let rows = masked().examine(&examiner()).rows;
    assert_eq!(
        summary(&rows),
        "derived 0+20 =0, derived 20+16 =16, derived 36+30 =0"
    );
    assert_eq!(materials(&rows), ["hmac-pad"]);
    assert_eq!(
        summary(&masked().examine(&Examiner::new("pw", SECRET)).rows),
        "derived 0+66 =0"
    );
}

#[test]
fn a_part_of_such_a_row_is_material_unless_it_is_only_an_edge() {
    let (memory, examiner) = (masked(), examiner());
    let row = memory.examine(&examiner).rows.remove(1);
    let part = |end: u64| examiner.slice(&row, BASE..BASE + 20 + end, &memory.area());
    assert!(part(8).is_recoverable() && !part(1).is_recoverable());
}

#[test]
fn readable_rows_stay_as_they_are() {
    let without = Examiner::new("pw", SECRET);
    let mut upper = plain(SECRET);
    upper.bytes.make_ascii_uppercase();
    let reversed = Memory::from_iter((0..16).rev().map(|at| (SECRET[at], tag::of_position(at))));
    for (memory, has_material) in [
        (plain(SECRET), false),
        (reversed.clone(), false),
        (upper, true),
    ] {
        let readable = |examiner: &Examiner| {
            let mut rows = memory.examine(examiner).rows;
            rows.retain(|it| it.form.is_readable());
            summary(&rows)
        };
        assert_eq!(readable(&examiner()), readable(&without));
        assert_eq!(
            !materials(&memory.examine(&examiner()).rows).is_empty(),
            has_material
        );
    }
    let described = reversed
        .examine(&examiner())
        .rows
        .remove(0)
        .assessment
        .description;
    assert_eq!(described.unwrap(), "the secret, in reverse order");
}

#[test]
fn each_key_has_rows_of_its_own_and_other_taint_has_none() {
    let values = [
        b"\x9c\x17\xe2\x58\xb0\x6d\x31\xfa\x84\x4e\xc9\x23",
        b"\x5b\xd8\x0e\x97\x62\xaf\x3c\xe1\x76\x19\xbd\x40",
    ];
    let keys = values.map(|it| Subject {
        value: it.to_vec(),
        ..Subject::default()
    });
    let examiner = Examiner::of_keys(vec!["first".into(), "second".into()], &keys);
    let memory = tagged(values[1], MIXED) + tagged(&[7; 12], MIXED) + clean(values[0]);
    let rows = joined(&examiner, &memory.area()).rows;
    assert_eq!(summary(&rows), "plain 0+12 =12, untracked plain 24+12 =12");
    let part = examiner.slice(&rows[0], BASE + 4..BASE + 7, &memory.area());
    assert_eq!((&*part.secret, part.positions), ("second", vec![4, 5, 6]));
}
