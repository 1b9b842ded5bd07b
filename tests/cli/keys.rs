//! How `where`, `why`, `diff`, `query` and `report` show key material and keys by use.

use linger_records::Row;

use crate::support::*;

const PRIME: &str = "5 of the 8 bytes of the prime p, in reverse order";

/// Stores a run for each list of rows. Each run has this many keys.
fn site_with(runs: &[(usize, Vec<Row>)]) -> TempStore {
    let site = TempStore::empty();
    for (keys, rows) in runs {
        let findings = findings(vec![], rows.clone());
        site.save(&new_run(&scenario_with_keys("", *keys), &findings));
    }
    site
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text}");
}

#[test]
fn every_answer_says_what_the_material_is() {
    let site = site_with(&[(0, vec![]), (0, vec![material(0, "rsa-p", PRIME, 5)])]);
    for command in [
        "where",
        "where --format json",
        "why 1",
        "diff demo-2 demo-1",
        "diff demo-2 demo-1 --format csv",
        "query --named after-exit",
        "report -o -",
    ] {
        assert_has(&printed(&site, &Vec::from_iter(command.split(' '))), PRIME);
    }
    assert_has(
        &printed(&site, &["where"]),
        "pw: 5 of 8 bytes are exposed [#####...]",
    );
    assert_has(&printed(&site, &["why", "1"]), "cure    a parsed key keeps");
    (linger(&site, &["diff", "demo-1", "demo-2"]).expect(1))
        .says("readable bytes 0 -> 0, keys and key material 0 -> 32");
}

#[test]
fn material_that_gives_no_byte_of_the_secret_is_not_clean() {
    let site = site_with(&[(0, vec![material(0, "hmac-state", "the inner state", 0)])]);
    assert_has(
        &printed(&site, &["where"]),
        "but key material is left (32 bytes)",
    );
}

#[test]
fn where_stays_short_with_a_thousand_keys() {
    let mut rows = Vec::from_iter((0..10).map(|at| copy_of_key(at as u64 * 32, at)));
    rows.push(noise(0, 330));
    let site = site_with(&[(1000, rows)]);
    let text = printed(&site, &["where", "pw"]);
    for part in [
        "pw: no copy remains, but 10 keys that were made from it are left",
        "Other taint: 10 bytes",
        "It was made from `pw` in stretch < unlock < main, and first used as an AES-256 key",
        "and 7 more keys",
        "\n990 keys that the guest made left nothing",
    ] {
        assert_has(&text, part);
    }
    assert!(text.lines().count() < 30, "{text}");
    assert_has(
        &printed(&site, &["where", &key_by_use(500).name]),
        "500: clean",
    );
    assert_has(
        &printed(&site, &["why", "1"]),
        "was made from `pw` in stretch",
    );
    assert_has(&printed(&site, &["report", "-o", "-"]), "10 of 1000 keys");
    let keys = parse(&printed(
        &site,
        &["query", "--named", "keys", "--format", "json"],
    ));
    assert_eq!([&keys[9]["bytes_left"], &keys[10]["bytes_left"]], [32, 0]);
}

#[test]
fn diff_compares_keys_by_their_use_and_not_by_their_names() {
    let site = site_with(&[
        (0, vec![]),
        (1, vec![copy_of_key(0, 0)]),
        (2, vec![copy_of_key(0, 1)]),
    ]);
    (linger(&site, &["diff", "demo-1", "demo-2"]).expect(1)).says("an AES-256 key made from it");
    let same = linger(&site, &["diff", "demo-2", "demo-3"]).expect(0);
    assert_eq!(same.says("unchanged").stderr, "");
}

#[test]
fn material_and_names_that_spell_a_key_are_masked_unless_revealed() {
    const PART: &str = "Hq3vT8xW1pLm";
    let mut row = material(0, "xor-masked", &format!("a copy in {PART}"), 8);
    (row.content, row.tags) = (PART.into(), vec![15; PART.len()]);
    row.holder.process = Some(PART.into());
    let site = site_with(&[(1, vec![]), (1, vec![row, copy_of_key(64, 0)])]);
    for command in [
        "where",
        "where --format csv",
        "why 1",
        "why 2",
        "diff demo-2 demo-1",
        "report -o -",
    ] {
        let arguments = Vec::from_iter(command.split(' '));
        let text = printed(&site, &arguments);
        assert!(!text.contains(PART) && !text.contains("48713376"), "{text}");
        assert_has(
            &printed(&site, &[&arguments[..], &["--reveal"]].concat()),
            PART,
        );
    }
}
