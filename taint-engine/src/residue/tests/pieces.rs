//! The search for the pieces of a watched value.

use super::*;

fn key(length: usize) -> Vec<u8> {
    random(11).take(length).collect()
}

fn found(examiner: &Examiner, memory: &Memory) -> String {
    summary(&examiner.search(&memory.area()).rows).replace("untracked ", "")
}

fn alone(value: &[u8], piece: std::ops::Range<usize>) -> String {
    found(&Examiner::watching("key", value), &clean(&value[piece]))
}

#[test]
fn any_eight_bytes_of_a_key_are_found_at_any_alignment_and_seven_are_not() {
    let key = key(48);
    let examiner = Examiner::watching("key", &key);
    for (start, zeros) in (0..=40).flat_map(|start| (0..4).map(move |zeros| (start, zeros))) {
        let memory = |length| clean(&vec![0; zeros]) + clean(&key[start..start + length]);
        assert_eq!(found(&examiner, &memory(8)), format!("plain {zeros}+8 =8"));
        assert_eq!(found(&examiner, &memory(7)), "");
    }
}

#[test]
fn a_piece_is_found_in_every_spelling() {
    let key = key(32);
    let examiner = Examiner::watching("key", &key);
    type Spell = fn(&[u8]) -> Memory;
    let spellings: [(&str, Spell); 6] = [
        ("hex", hex),
        ("base64", |it| base64(&plain(it), b"+/")),
        ("url", |it| spelled(it, |b| format!("%{b:02X}").into())),
        ("utf-16", |it| spelled(it, |byte| vec![byte, 0])),
        ("utf-32", |it| spelled(it, |byte| vec![0, 0, 0, byte])),
        ("fixnum", fixnums),
    ];
    for (name, spell) in spellings {
        for (start, lead) in (0..=24).flat_map(|start| (0..4).map(move |lead| (start, lead))) {
            // A digit of base64 has 6 bits, and the piece needs each one that touches its bytes.
            let piece = match name {
                "base64" => spell(&key).part(start * 8 / 6..((start + 8) * 8).div_ceil(6)),
                _ => spell(&key[start..start + 8]),
            };
            let memory = clean(&vec![b'!'; lead]) + piece.retagged(0);
            let rows = examiner.search(&memory.area()).rows;
            let positions = Vec::from_iter(start as u32..start as u32 + 8);
            let is_right = rows.len() == 1 && rows[0].positions == positions;
            assert!(is_right, "{name} {start}: {}", summary(&rows));
            assert_eq!(rows[0].encoding.as_deref(), Some(name));
        }
    }
}

#[test]
fn a_freed_block_keeps_its_positions_when_it_is_sliced() {
    let key = key(32);
    let examiner = Examiner::watching("key", &key);
    let memory = noise(1, 16, |_| 0) + clean(&key[16..]) + clean(&key);
    assert_eq!(
        found(&examiner, &memory),
        "plain 16+16 =16, plain 32+32 =32"
    );
    let row = &examiner.search(&memory.area()).rows[0];
    let part = examiner.slice(row, BASE + 20..BASE + 22, &memory.area());
    assert_eq!(part.positions, [20, 21]);
    // The check on taint tracking accepts only whole copies.
    let rows = memory.examine(&Examiner::new("key", &key)).rows;
    assert_eq!(summary(&rows), "untracked plain 32+32 =32");
}

#[test]
fn predictable_bytes_do_not_count() {
    let counting = Vec::from_iter(0x80..0xa0);
    let patterns = [
        &[0; 32][..],
        &[0xff; 32],
        &counting,
        &b"\x81\x17\xc4".repeat(11)[..32],
    ];
    for pattern in patterns {
        let value = [pattern, &key(16)].concat();
        assert_eq!(alone(&value, 0..33), "", "{pattern:?}");
        assert_eq!(alone(&value, 0..39), "plain 0+39 =39", "{pattern:?}");
    }
    assert_eq!(alone(&counting, 0..31), "");
    assert_eq!(alone(&counting, 0..32), "plain 0+32 =32");
}

#[test]
fn each_side_of_a_run_of_zeros_is_found() {
    let key = key(16);
    let value = [&key[..8], &[0; 16], &key[8..]].concat();
    assert_eq!(alone(&value, 0..20), "plain 0+20 =20");
    assert_eq!(alone(&value, 16..32), "plain 0+16 =16");
    assert_eq!(alone(&value, 6..26), "");
}

#[test]
fn a_smaller_alphabet_needs_a_longer_piece() {
    for (value, length) in [
        (SECRET, 8),
        (b"quietorangeharbour", 12),
        (b"9f3c71e8a54d02b6c7", 12),
        (b"48213907165204938571", 16),
    ] {
        assert_eq!(alone(value, 0..length - 1), "");
        assert_eq!(
            alone(value, 0..length),
            format!("plain 0+{length} ={length}")
        );
    }
}

#[test]
fn a_long_value_needs_a_sixteenth_of_itself_but_never_a_page() {
    for (length, piece) in [(512, 32), (1 << 16, 1024)] {
        let key = key(length);
        let examiner = Examiner::watching("key", &key);
        for start in [0, 101, length - piece] {
            let found = |length| found(&examiner, &clean(&key[start..start + length]));
            assert_eq!(found(piece), format!("plain 0+{piece} ={piece}"));
            assert_eq!(found(piece - 1), "");
        }
    }
}

#[test]
fn a_piece_does_not_hide_a_whole_copy_of_a_repetitive_value() {
    let value = key(20).repeat(3);
    let memory = clean(&value[..20]) + clean(&value);
    let rows = Examiner::watching("key", &value)
        .search(&memory.area())
        .rows;
    assert!(rows.iter().any(|row| row.content == value));
}

#[test]
fn a_piece_that_existed_counts_only_with_new_bytes() {
    let key = key(40);
    let mut examiner = Examiner::watching("key", &key);
    let tainted = plain(&key[20..]);
    examiner.note_existing_pieces(&tainted.bytes, Some(&tainted.tags));
    examiner.note_existing_pieces(&key, None);
    assert_eq!(examiner.bytes_in_existing_pieces(), 0);
    assert_eq!(found(&examiner, &clean(&key[..23])), "plain 0+23 =23");

    examiner.note_existing_pieces(&key[..16], None);
    assert_eq!(examiner.bytes_in_existing_pieces(), 16);
    assert_eq!(found(&examiner, &clean(&key[..23])), "");
    assert_eq!(found(&examiner, &clean(&key[..24])), "plain 0+24 =24");
    assert_eq!(found(&examiner, &clean(&key)), "plain 0+40 =40");
    assert_eq!(found(&examiner, &hex(&key[..16])), "hex 0+32 =16");
}

#[test]
fn each_of_many_values_is_found_apart() {
    let key = key(70);
    let examiner = Examiner::watching_each("keys", &[&key[..32], &key[32..38], &key[38..]]);
    let whole = "plain 0+32 =32, plain 32+6 =6, plain 38+32 =32";
    assert_eq!(found(&examiner, &clean(&key)), whole);
    assert_eq!(found(&examiner, &clean(&key[25..37])), "");
    for zeros in 0..4 {
        let memory = clean(&vec![0; zeros]) + clean(&key[32..38]);
        assert_eq!(found(&examiner, &memory), format!("plain {zeros}+6 =6"));
    }
    let rows = examiner.search(&clean(&key[54..]).area()).rows;
    assert_eq!(rows[0].positions, Vec::from_iter(54..70));
}

#[test]
fn short_and_wide_values_are_still_found_whole() {
    for value in ["Zq7vK2", "Zq7vK2x", "€漢字", "😀😎", "pä€😀sß€漢字😎"] {
        let (examiner, length) = (Examiner::watching("key", value.as_bytes()), value.len());
        let rows = found(&examiner, &clean(value.as_bytes()));
        assert_eq!(rows, format!("plain 0+{length} ={length}"));
    }
}

#[test]
fn noise_holds_no_piece() {
    let examiner = Examiner::watching("key", &key(64));
    assert_eq!(found(&examiner, &noise(12, 4 << 20, |_| 0)), "");
}
