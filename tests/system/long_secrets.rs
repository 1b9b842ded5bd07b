//! Rows and flows have true offsets in a secret whose positions share tags.

use linger_support::rig::Rig;

/// Letters and digits in an order that does not repeat.
fn secret(length: usize) -> String {
    const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    let states = std::iter::successors(Some(1u64), |it| Some(it * 48271 % 0x7fff_ffff));
    let letter = |state: u64| char::from(LETTERS[state as usize % LETTERS.len()]);
    states.map(letter).take(length).collect()
}

fn play(rig: &Rig, rest: &str, length: usize) {
    let secret = format!("password={}", secret(length));
    (rig.site.play(&rig.scenario(rest), &["--secret", &secret])).expect(0);
}

/// Describes each row of a slot by its spelling and its positions.
fn rows(rig: &Rig, slot: &str) -> Vec<String> {
    rig.site.column(&format!(
        "SELECT coalesce(encoding, form) || positions FROM residue WHERE {} ORDER BY address",
        rig.in_slot(slot)
    ))
}

fn row(spelling: &str, positions: impl IntoIterator<Item = usize>) -> String {
    format!("{spelling}{:?}", Vec::from_iter(positions)).replace(' ', "")
}

#[test]
fn pieces_keep_their_offsets_through_shuffles_relocation_and_dma() {
    let mut rig = Rig::new(&["pick_from_long_secret"]);
    rig.filter("pieces", "pick_from_long_secret");
    rig.snapshot("end");
    play(&rig, "", 5000);

    let expected = [
        row("plain", [4321]),
        row("plain", 1000..1003),
        row("plain", (2000..2256).step_by(2)),
        row("plain", 3000..3281),
        row("transformed", 4000..4100),
        row("hex", [4999]),
        row("plain", (5..1405).step_by(70)),
    ];
    assert_eq!(rows(&rig, "pieces"), expected);

    let (site, slot) = (&rig.site, rig.in_slot("pieces"));
    let id: i64 = site.value(&format!(
        "SELECT id FROM residue WHERE {slot} AND positions = '[4321]'"
    ));
    let why = site.linger(&["why", "--all", &id.to_string()]).expect(0);
    let why = why.says("byte 4321 of password").says("1 byte at").stdout;
    assert!(why.matches(": byte 4321").count() >= 4, "{why}");
    assert!(!why.contains("unknown offsets"), "{why}");

    let entered = "SELECT DISTINCT value FROM flows, json_each(positions)
                   WHERE device = 'agent' ORDER BY 1";
    assert!(site.column::<usize>(entered).into_iter().eq(0..5000));
}

#[test]
#[ignore = "logs a million accesses in each tracking mode"]
fn a_character_whose_offset_sampling_has_lost_still_counts() {
    let mut rig = Rig::new(&["pick_from_long_secret"]);
    rig.filter("pieces", "pick_from_long_secret 1200000");
    rig.snapshot("end");
    play(&rig, "", 5000);

    let first: String = rig.site.value(&format!(
        "SELECT concat_ws(' ', length, recoverable, material, positions) FROM residue
         WHERE {} ORDER BY address LIMIT 1",
        rig.in_slot("pieces")
    ));
    assert_eq!(first, "1 1 unplaced []");
}

#[test]
fn every_way_in_gives_true_offsets() {
    const PICK: &str = "head -c 144 | tail -c 1";
    let mut rig = Rig::new(&[]);
    rig.step("type = 'root<enter>', expect = '~#'");
    rig.step("type = 'echo $((6*7))z; head -n1 <gt>/run/typed<enter>', expect = '42z'");
    rig.step("type = '{{password}}'");
    rig.snapshot("typed");
    rig.step("type = '<enter>', expect = '~#'");
    rig.step("serial = \"root\\n\", expect = '~#'");
    rig.step("serial = \"echo $((6*7))z; head -n1 >/run/serial\\n\", expect = '42z'");
    rig.step("serial = \"{{password}}\\n\", expect = '~#'");
    rig.run("nc -l -p 9 -e sh -c 'head -c 150 >/run/sent; echo done' >/dev/null 2>&1 & sleep 1");
    rig.step("send = '{{password}}', port = 9, expect = 'done'");
    rig.step("run = 'cat >/run/hex', stdin = '{{password|hex}}'");
    rig.step("run = 'cat >/run/base64', stdin = '{{password|base64}}'");
    let cases = [
        ("/run/typed", PICK, row("plain", [143])),
        ("/run/serial", PICK, row("plain", [143])),
        ("/run/sent", PICK, row("plain", [143])),
        ("/root/placed", PICK, row("plain", [143])),
        ("/run/hex", "head -c 288 | tail -c 2", row("hex", [143])),
        (
            "/run/base64",
            "head -c 192 | tail -c 4",
            row("base64", 141..144),
        ),
    ];
    for (path, pick, _) in &cases {
        rig.filter(path, &format!("cat {path} | {pick}"));
    }
    rig.snapshot("end");
    play(&rig, "[on_disk]\n'/root/placed' = '{{password}}'", 150);

    for (path, _, expected) in cases {
        assert_eq!(rows(&rig, path), [expected], "{path}");
    }
    let last_key: i64 = rig.site.value(
        "SELECT max(value) FROM residue, json_each(positions)
         WHERE encoding IN ('scancode', 'keycode')",
    );
    assert_eq!(last_key, 149);
}
