//! One example for each rule in docs/residue.md.

use super::*;
use crate::residue::{MAX_READABLE_BYTES, PART_STRETCHES};

pub(super) fn check(secret: &[u8], examples: Vec<(&str, Memory, &str)>) {
    let examiner = Examiner::new("password", secret);
    let mut wrong = Vec::new();
    for (name, memory, expected) in examples {
        let found = summary(&memory.examine(&examiner).rows);
        if found != expected {
            wrong.push(format!("{name}: {found}, not {expected}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Bytes that depend on the secret's first byte, `Z`, alone.
pub(super) fn from_z(bytes: &[u8]) -> Memory {
    tagged(bytes, tag::of_position(0))
}

pub(super) fn gap() -> Memory {
    clean(&[0; 8])
}

#[test]
#[rustfmt::skip]
fn spellings() {
    let text = str::from_utf8(SECRET).unwrap();
    let base64_after = |lead| base64(&(clean(lead) + plain(SECRET) + clean(b"!")), b"+/");
    check(SECRET, vec![
        ("whole", clean(b"pw=") + plain(SECRET) + clean(b"&"), "plain 3+16 =16"),
        ("lone", gap() + from_z(b"Z") + gap(), "plain 8+1 =1"),
        ("out of order", plain(SECRET).part(5..7) + from_z(b"ZZ"), "plain 0+4 =3"),
        ("memset", from_z(&[b'Z'; 1000]), "plain 0+1000 =1"),
        ("tainted zeros", from_z(b"\0\0Z\0\0\0"), "plain 0+6 =1"),
        ("keysym", from_z(b"Z\xfb\xff\xff"), "plain 0+4 =1"),
        ("utf-16le", gap() + utf16(text, u16::to_le_bytes) + gap(), "utf-16 8+32 =16"),
        ("utf-16be", gap() + utf16(text, u16::to_be_bytes) + gap(), "utf-16 8+32 =16"),
        ("utf-32le", gap() + utf32(text, u32::to_le_bytes) + gap(), "utf-32 8+64 =16"),
        ("utf-32be", gap() + utf32(text, u32::to_be_bytes) + gap(), "utf-32 8+64 =16"),
        ("hex", hex(SECRET), "hex 0+32 =16"),
        ("hex of one byte", from_z(b"5A"), "hex 0+2 =1"),
        ("half of that", from_z(b"5"), "transformed 0+1 =1"),
        ("base64", base64_after(b""), "base64 0+22 =16"),
        ("base64 after 1", base64_after(b"u"), "base64 1+22 =16"),
        ("base64 after 2", base64_after(b"u:"), "base64 2+22 =16"),
        ("base64 quad", base64_after(b"").part(4..8), "base64 0+4 =3"),
        ("base64 piece", base64_after(b"").part(5..14).retagged(MIXED), "base64 0+9 =6"),
        ("escape", from_z(b"%5a"), "url 0+3 =1"),
        ("make and break", from_z(&[0x2c, 0xac]), "scancode 0+2 =1"),
        ("scancode in a word", from_z(&[0x2c]) + gap(), "scancode 0+1 =1"),
        ("keycode", from_z(&[0x2c, 0]), "keycode 0+2 =1"),
        ("fixnum", fixnums(b"Z"), "fixnum 0+8 =1"),
        ("fixnums", fixnums(SECRET), "fixnum 0+128 =16"),
        ("xor", spelled(SECRET, |byte| vec![byte ^ 0x55]), "transformed 0+16 =16"),
        ("hash", noise(1, 32, |_| MIXED), "derived 0+32 =0"),
    ]);
}

#[test]
#[rustfmt::skip]
fn content_overrules_tags() {
    let key_hash = || from_z(&[0x91, 0x13, 0xc4, 0x77, 0xe2, 0x38, 0xd9, 0x06]);
    let more_hash = || from_z(&[0x41, 0xb3, 0x64, 0x9a, 0xee, 0x21, 0xc8]);
    let xor = || spelled(SECRET, |byte| vec![byte ^ 0x55]);
    let mixed = |length| noise(2, length, |_| MIXED);
    check(SECRET, vec![
        ("mixed tags", tagged(SECRET, MIXED), "plain 0+16 =16"),
        ("one wrong tag", from_z(SECRET), "plain 0+16 =16"),
        ("a piece", tagged(&SECRET[3..7], MIXED), "plain 0+4 =4"),
        ("too short a piece", tagged(&SECRET[3..5], MIXED), "derived 0+2 =0"),
        ("a piece in noise", mixed(5000) + tagged(&SECRET[3..9], MIXED) + mixed(9),
            "derived 0+5000 =0, plain 5000+6 =6, derived 5006+9 =0"),
        ("in a keystroke's hash", key_hash() + from_z(b"Z") + more_hash(), "transformed 0+16 =1"),
        ("carry spill", from_z(b"Z") + more_hash(), "plain 0+1 =1, transformed 1+7 =1"),
        ("between checksums", mixed(64) + from_z(b"Z") + mixed(64),
            "derived 0+64 =0, plain 64+1 =1, derived 65+64 =0"),
        ("beside another's hash", key_hash() + more_hash() + plain(SECRET).part(4..5) + key_hash(),
            "transformed 0+15 =1, plain 15+1 =1, transformed 16+8 =1"),
        ("beside ciphertext", xor() + from_z(b"Z"), "transformed 0+16 =16, plain 16+1 =1"),
        ("inside ciphertext", xor() + from_z(b"Z") + xor(), "transformed 0+33 =16"),
    ]);
}

#[test]
#[rustfmt::skip]
fn awkward_secrets() {
    let secret = b"a b+c%d&/e";
    let escaped = |spaces: &'static str| spelled(secret, move |byte| match byte {
        b' ' => spaces.into(),
        b'+' | b'%' => format!("%{byte:02x}").into(),
        b'/' => b"%2F".into(),
        _ => vec![byte],
    });
    check(secret, vec![
        ("literal", plain(secret), "plain 0+10 =10"),
        ("form", escaped("+"), "url 0+16 =10"),
        ("path", escaped("%20").retagged(MIXED), "url 0+18 =10"),
        ("lost", escaped("+").retagged(0), "untracked url 0+16 =10"),
    ]);
    let text = "pä€😀sß";
    check(text.as_bytes(), vec![
        ("utf-16", utf16(text, u16::to_le_bytes), "utf-16 0+14 =13"),
        ("one character", utf16(text, u16::to_be_bytes).part(4..6), "utf-16 0+2 =3"),
        ("utf-32", utf32(text, u32::to_be_bytes).retagged(0), "untracked utf-32 0+24 =13"),
        ("sign", plain(text.as_bytes()).part(1..2) + tagged(&[0xff; 3], MIXED), "plain 0+4 =1"),
    ]);
    check(b"123", vec![
        ("mixed", tagged(b"123", MIXED), "plain 0+3 =3"),
        ("not searched for", clean(b"123"), ""),
    ]);
    check(b"", vec![("empty", tagged(b"ab", MIXED), "derived 0+2 =0")]);
}

#[test]
#[rustfmt::skip]
fn rotating_codes() {
    let secret: Vec<u8> = random(3).take(1 << 20).collect();
    let whole = plain(&secret);
    check(&secret, vec![
        ("lone", whole.part(5..6), "transformed 0+1 =0"),
        ("a word", whole.part(900_001..900_009), "plain 0+8 =8"),
        ("base64", base64(&whole.part(3000..3300), b"+/"), "base64 0+400 =300"),
        ("lost", whole.clone().retagged(0), "untracked plain 0+1048576 =1048576"),
    ]);
    let secret = [b'A'; 20_000];
    check(&secret, vec![("repetitive", plain(&secret), "plain 0+20000 =20000")]);
}

#[test]
fn megabytes_of_noise_stay_few_rows_and_unreadable() {
    let examiner = Examiner::new("password", SECRET);
    let tags: [fn(u8) -> u8; 4] = [
        |_| MIXED,
        |random| random.max(1),
        |random| tag::of_position(usize::from(random) % SECRET.len()),
        |_| tag::of_position(3),
    ];
    for tag in tags {
        let rows = noise(4, 4 << 20, tag).examine(&examiner).rows;
        assert!(
            rows.len() <= 7 && !rows.iter().any(|row| row.form.is_readable()),
            "{}",
            summary(&rows)
        );
    }
}

#[test]
fn the_screen_holds_characters_between_attributes() {
    let examiner = Examiner::new("password", SECRET);
    let mut screen = wide(str::from_utf8(SECRET).unwrap(), |character| {
        vec![character as u8, 0]
    });
    screen
        .bytes
        .iter_mut()
        .skip(1)
        .step_by(2)
        .for_each(|attribute| *attribute = 0x1e);
    let rows = |screen: &Memory| {
        summary(
            &joined(
                &examiner,
                &Area {
                    place: Place::Vga,
                    ..screen.area()
                },
            )
            .rows,
        )
    };
    assert_eq!(rows(&screen), "vga 0+32 =16");
    assert_eq!(rows(&screen.retagged(0)), "untracked vga 0+32 =16");
}

#[test]
fn the_search_tells_lost_from_partly_tainted_from_public() {
    let examiner = Examiner::new("password", SECRET);
    let partly = plain(SECRET).part(0..3) + clean(&SECRET[3..]);
    let memory = clean(SECRET) + partly + clean(SECRET) + clean(&SECRET[..15]);
    let public = BASE + 32..BASE + 48;
    let examined = joined(
        &examiner,
        &Area {
            public: &[public],
            ..memory.area()
        },
    );
    assert_eq!(
        summary(&examined.rows),
        "untracked plain 0+16 =16, plain 16+16 =16"
    );
    assert_eq!(examined.partly_tainted_copies, 1);
}

#[test]
fn a_spelling_that_existed_is_tracked_but_not_searched_for() {
    let mut examiner = Examiner::new("password", b"Welcome");
    examiner.note_existing(b"Welcom");
    assert!(examiner.uncheckable().is_empty());
    examiner.note_existing(b"Welcome to Debian W\0e\0l\0c\0o\0m\0e\0");
    assert_eq!(examiner.uncheckable(), ["plain", "utf-16"]);
    let memory = clean(b"Welcome") + plain(b"Welcome") + hex(b"Welcome").retagged(0);
    assert_eq!(
        summary(&memory.examine(&examiner).rows),
        "plain 7+7 =7, untracked hex 14+14 =7"
    );
    assert!(
        Examiner::new("pin", b"1234")
            .uncheckable()
            .contains(&"plain".into())
    );
}

#[test]
fn exposure_counts_readable_rows_of_this_secret_alone() {
    let examiner = Examiner::new("password", SECRET);
    let memory = hex(SECRET).part(4..8) + gap() + from_z(b"?") + gap() + plain(SECRET).part(9..10);
    let mut rows = memory.examine(&examiner).rows;
    rows.extend(plain(SECRET).examine(&Examiner::new("other", SECRET)).rows);
    let exposed = examiner.exposure(&rows, true).exposed;
    assert_eq!(
        (0..16).filter(|&at| exposed[at]).collect::<Vec<_>>(),
        [2, 3, 9]
    );
}

#[test]
fn a_slice_has_its_own_positions_and_content() {
    let secret: Vec<u8> = random(5).take(2000).collect();
    let examiner = Examiner::new("key", &secret);
    for memory in [hex(&secret), hex(&secret).retagged(0)] {
        let row = &memory.examine(&examiner).rows[0];
        let part = examiner.slice(row, BASE + 3000..BASE + 3004, &memory.area());
        assert_eq!(
            (&part.positions[..], &part.content[..]),
            (&[1500, 1501][..], &memory.bytes[3000..3004])
        );
        assert_eq!(
            (part.form, &part.encoding, part.tracked),
            (row.form, &row.encoding, row.tracked)
        );
    }
    let memory = noise(6, 5000, |_| MIXED);
    let row = &memory.examine(&examiner).rows[0];
    let part = examiner.slice(row, BASE + 4096..u64::MAX, &memory.area());
    assert_eq!(
        (part.length, &part.content[..]),
        (904, &memory.bytes[4096..][..Row::CONTENT_LIMIT])
    );
}

#[test]
fn a_byte_that_also_fits_the_page_beside_it_keeps_its_own_position() {
    // The third page is absent. Its first byte, or its last, would go on from a neighbour.
    for (byte, twin) in [(0, 8192), (8191, 4095 + 8192)] {
        let mut secret: Vec<u8> = random(7).take(4 * 4096).collect();
        secret[twin] = secret[byte];
        let whole = plain(&secret);
        let page = |number: usize| whole.part(number * 4096..(number + 1) * 4096);
        let memory = match byte {
            0 => page(3) + page(1) + page(0),
            _ => page(1) + page(3) + page(0),
        };
        let rows = memory.examine(&Examiner::new("key", &secret)).rows;
        let mut positions = Vec::from_iter(rows.into_iter().flat_map(|row| row.positions));
        positions.sort_unstable();
        assert!(positions.into_iter().eq((0..8192).chain(12288..16384)));
    }
}

fn stamps(count: usize) -> Memory {
    let stamp = plain(SECRET) + clean(b"1234");
    let pairs = stamp.bytes.iter().copied().zip(stamp.tags.iter().copied());
    pairs.cycle().take(20 * count).collect()
}

#[test]
fn an_area_in_parts_loses_no_copy_and_no_failure() {
    let (examiner, count) = (Examiner::new("password", SECRET), PART_STRETCHES + 10);
    let memory = stamps(count) + clean(SECRET);
    assert_eq!(examiner.examine(&memory.area()).count(), 2);
    let rows = memory.examine(&examiner).rows;
    assert!(rows.len() == count + 1 && rows.iter().all(|row| row.content == SECRET));
    assert!(!rows[count].tracked);
}

#[test]
fn only_a_crowd_with_one_writer_and_one_holder_is_folded() {
    let examiner = Examiner::new("password", SECRET);
    let folded = |memory: Memory, change_last: fn(&mut Row)| {
        let mut rows = memory.examine(&examiner).rows;
        change_last(rows.last_mut().unwrap());
        examiner.fold_crowds(rows, &memory.area())
    };
    assert_eq!(folded(stamps(31), |_| ()).len(), 31);
    assert_eq!(summary(&folded(stamps(33), |_| ())), "plain 0+656 =16");
    let changes: [fn(&mut Row); 4] = [
        |row| row.flows.push(1),
        |row| row.holder.pid = Some(1),
        |row| row.form = linger_records::Form::Encoded,
        |row| row.tracked = false,
    ];
    for change in changes {
        let lengths = folded(stamps(33), change).into_iter().map(|row| row.length);
        assert_eq!(Vec::from_iter(lengths), [636, 16]);
    }
}

#[test]
fn the_search_finds_a_copy_after_any_number_of_zeros() {
    for secret in [&SECRET[..6], &SECRET[..7], SECRET] {
        let examiner = Examiner::new("password", secret);
        for zeros in 0..800 {
            let memory = clean(&vec![0; zeros]) + clean(secret) + clean(&[0; 300]);
            let length = secret.len();
            assert_eq!(
                summary(&memory.examine(&examiner).rows),
                format!("untracked plain {zeros}+{length} ={length}")
            );
        }
    }
}

#[test]
fn a_fill_past_the_limit_is_read_only_up_to_it() {
    let size = MAX_READABLE_BYTES + (1 << 20);
    let memory = Memory {
        bytes: vec![SECRET[0]; size],
        tags: vec![tag::of_position(0); size],
    };
    let examined = joined(&Examiner::new("password", SECRET), &memory.area());
    let kept: usize = examined.rows.iter().map(|row| row.content.len()).sum();
    assert!(examined.is_cut_short);
    assert!((MAX_READABLE_BYTES..size - (1 << 19)).contains(&kept));
}
