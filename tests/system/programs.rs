//! The exact tags that each tiny program of `tests/guest` must leave.

use linger_support::rig::{Rig, Tags, clean, own, trimmed, whole};
use linger_taint_engine::tag;

/// `length` bytes that depend on one byte of the secret.
fn all(position: usize, length: usize) -> Tags {
    vec![tag::of_position(position); length]
}

/// A program, and the tags of each thing that it emits.
fn expectations() -> Vec<(&'static str, Vec<Tags>)> {
    let sum = (0..8).map(|byte| tag::of_positions(0..byte + 1) | tag::of_positions(8..byte + 9));
    let ymm = [clean(8), whole(), clean(8)].concat();
    vec![
        (
            "load_across_pages",
            vec![own(2..10), whole(), clean(6), own(5..7)],
        ),
        (
            "store_across_pages",
            vec![
                [clean(1), own(0..8), clean(1)].concat(),
                [clean(1), whole(), clean(1)].concat(),
                [own(0..8), clean(4), own(12..16)].concat(),
            ],
        ),
        (
            "store_restarts_after_fault",
            vec![
                [clean(8), own(0..8)].concat(),
                [clean(3), own(0..5), whole()].concat(),
                [clean(8), own(8..16), clean(8)].concat(),
            ],
        ),
        (
            "multiply_64",
            vec![
                clean(5),
                all(9, 11),
                clean(5),
                all(9, 11),
                clean(5),
                all(9, 3),
                clean(16),
            ],
        ),
        (
            "cmpxchg16b",
            vec![
                [whole(), clean(16)].concat(),
                [whole(), whole()].concat(),
                [clean(16), whole()].concat(),
                clean(32),
            ],
        ),
        (
            "shift_by_tainted_count",
            vec![all(3, 4 * 8), clean(8), clean(2), own(0..6)],
        ),
        ("stale_lazy_flags", vec![clean(8 * 8), sum.collect()]),
        (
            "rep_movs_backwards",
            vec![clean(1), whole(), clean(1), own(0..3), whole()],
        ),
        (
            "rep_movs_overlapping",
            vec![
                [own(0..3).repeat(5), own([15])].concat(),
                [own(0..4), own(0..8), own(4..8), own(12..16)].concat(),
            ],
        ),
        (
            "last_byte_of_range",
            vec![
                [clean(1), own([15]), clean(1)].concat().repeat(2),
                clean(3),
                [clean(31), own([15])].concat(),
            ],
        ),
        (
            "vectors_across_context_switch",
            vec![clean(40), ymm.clone(), own(4..12)],
        ),
        (
            "vectors_in_signal_frame",
            vec![
                clean(32),
                [ymm.clone(), own(2..12)].concat(),
                [own(2..6), ymm[4..].to_vec(), own(2..12)].concat(),
            ],
        ),
        ("copy_on_write", vec![clean(4), own(4..16), own(0..12)]),
        (
            "user_code_32_bit",
            vec![
                own(4..8),
                own((0..4).rev()),
                [clean(1), own([9]), clean(2)].concat(),
                whole(),
                own(2..12),
                own([0]),
            ],
        ),
    ]
}

#[test]
fn each_program_leaves_exactly_the_right_tags() {
    let expectations = expectations();
    let names: Vec<_> = expectations.iter().map(|(name, _)| *name).collect();
    let mut rig = Rig::new(&names);
    names.iter().for_each(|name| rig.filter(name, name));
    rig.snapshot("end");
    rig.play("");

    let mut mistakes = String::new();
    for (name, parts) in expectations {
        let (found, expected) = (rig.kept(name), trimmed(parts.concat()));
        if found != expected {
            let [found, expected] = [found, expected].map(hex::encode);
            mistakes += &format!("{name}\n  found    {found}\n  expected {expected}\n");
        }
    }
    assert!(mistakes.is_empty(), "{mistakes}");
    assert_eq!(rig.site.losses(), [""; 0]);
}
