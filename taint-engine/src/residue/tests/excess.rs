//! Tainted bytes that match a character by chance, each next to a real character that looks alike.

use super::examples::{check, from_z, gap};
use super::*;

fn word(value: u64) -> Memory {
    from_z(&value.to_le_bytes())
}

#[test]
fn the_codes_of_keys_are_read_only_if_the_secret_is_typed() {
    let memory = from_z(&[0x2c]) + gap() + from_z(&[0x2c, 0]) + gap() + from_z(b"Z");
    let mut examiner = Examiner::new("password", SECRET);
    let typed = "scancode 0+1 =1, keycode 9+2 =1, plain 19+1 =1";
    assert_eq!(summary(&memory.examine(&examiner).rows), typed);
    examiner.set_typed(false);
    assert_eq!(
        summary(&memory.examine(&examiner).rows),
        "transformed 0+1 =1, transformed 9+2 =1, plain 19+1 =1"
    );
    examiner.set_typed(true);
    assert_eq!(summary(&memory.examine(&examiner).rows), typed);
}

#[test]
#[rustfmt::skip]
fn a_byte_of_a_pointer_is_no_character() {
    let heap = 0x55da_0ef4_5a30;
    check(SECRET, vec![
        ("heap", word(heap), "transformed 0+8 =1"),
        ("top byte", word(0x5ada_0ef4_1430), "transformed 0+8 =1"),
        ("kernel", word(0xffff_8881_035a_1400), "transformed 0+8 =1"),
        ("clean below", clean(&[0x30]) + word(heap).part(1..8), "transformed 1+7 =1"),
        ("stored over a clean pointer",
            word(heap).part(0..1).retagged(0) + from_z(b"Z") + word(heap).part(2..8).retagged(0),
            "plain 1+1 =1"),
        ("stored over another's pointer",
            word(heap).part(0..1).retagged(MIXED) + from_z(b"Z") + word(heap).part(2..8).retagged(MIXED),
            "derived 0+1 =0, plain 1+1 =1, derived 2+6 =0"),
        ("not aligned", clean(&[0]) + word(heap), "transformed 1+1 =1, plain 2+1 =1, transformed 3+6 =1"),
        ("shifted", word(0x5a << 40), "plain 0+8 =1"),
        ("repeated", word(0x5a5a_5a5a_5a5a), "plain 0+8 =1"),
        ("negative", word(0xffff_ffff_8312_5a34), "transformed 0+1 =1, plain 1+1 =1, transformed 2+6 =1"),
        ("fields", word(0x0003_0201_5a04), "transformed 0+1 =1, plain 1+1 =1, transformed 2+6 =1"),
        ("the end of a text", plain(SECRET).part(0..6) + tagged(&[0, 0], MIXED), "plain 0+8 =6"),
    ]);
}

#[test]
fn the_lowest_byte_of_a_pointer_is_a_character_unless_its_page_has_many() {
    let examiner = Examiner::new("password", SECRET);
    let is_read = |others: u64, tag: u8, distance: usize| {
        let other = |it: u64| word(0x55da_0ef4_1410 + 0x20 * it).retagged(tag) + gap();
        let first = word(0x55da_0ef4_145a) + clean(&vec![0; distance]);
        let memory = (0..others).map(other).fold(first, |all, it| all + it);
        memory.examine(&examiner).rows[0].form.is_readable()
    };
    let own = tag::of_position(0);
    assert!(!is_read(3, own, 8));
    assert!(is_read(2, own, 8));
    assert!(is_read(3, tag::of_position(1), 8));
    assert!(is_read(3, own, crate::PAGE));
}
