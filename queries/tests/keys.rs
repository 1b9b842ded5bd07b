//! How key material and keys by use bear on a check's verdict, and what the store keeps of them.

use linger_records::{Findings, Loss, Owner, Row, TwinFinding};
use linger_support::made_up::*;

fn saved(check: &str, findings: &Findings) -> TempStore {
    let expect = if check.contains("expect") {
        ""
    } else {
        "expect = 'none'"
    };
    let scenario = scenario_with_keys(&format!("[[checks]]\nat = 'after'\n{expect}\n{check}"), 2);
    let site = TempStore::empty();
    site.save(&new_run(&scenario, findings));
    site
}

#[track_caller]
fn assert_judged(check: &str, findings: &Findings, start: &str) {
    let verdict = saved(check, findings).select("SELECT verdict, message FROM checks");
    assert!(verdict[0].starts_with(start), "{check}: {verdict:?}");
}

/// A key lies in the middle of 100 bytes that were derived from `pw`. Earlier there was a copy of `pw`.
fn key_left() -> Findings {
    findings(
        vec![copy(0, None)],
        vec![noise(0x100, 100), copy_of_key(0x110, 0)],
    )
}

fn round_keys() -> Row {
    material(0x100, "aes-round-keys", "round keys 1 to 10", 8)
}

fn left(rows: Vec<Row>) -> Findings {
    findings(vec![], rows)
}

#[test]
fn a_key_counts_without_forms_and_is_only_derived_bytes_with_them() {
    assert_judged("", &key_left(), "fail|found 32 bytes");
    assert_judged("forms = ['derived']", &key_left(), "fail|found 100 bytes");
    assert_judged(
        "forms = ['plain']",
        &key_left(),
        "pass|let by 68 bytes of other forms; left out 32 bytes of key material",
    );
    assert_judged("forms = ['plain']\nexpect = 'some'", &key_left(), "fail");
    let only_keys = "forms = ['plain']\nwhere = 'made_from IS NOT NULL'";
    assert_judged(
        only_keys,
        &key_left(),
        "no-verdict|its `where` matches nothing",
    );
}

#[test]
fn forms_count_material_only_if_it_is_tainted() {
    let derived = "forms = ['derived']";
    assert_judged(derived, &left(vec![round_keys()]), "fail");
    let mut untainted = round_keys();
    untainted.tags.fill(0);
    let findings = left(vec![untainted]);
    assert_judged(
        derived,
        &findings,
        "pass|let by 0 bytes of other forms; left out 32",
    );
    assert_judged("", &findings, "fail");
}

#[test]
fn a_condition_on_a_secret_covers_its_keys_unless_the_check_expects_some() {
    let of_pw = "where = \"secret = 'pw'\"";
    assert_judged(of_pw, &key_left(), "fail|found 32 bytes");
    assert_judged(&format!("{of_pw}\nexpect = 'some'"), &key_left(), "fail");
    assert_judged(
        "where = \"made_from = 'pw'\"\nexpect = 'some'",
        &key_left(),
        "pass",
    );
    let own_rows = "where = \"secret = 'pw' AND made_from IS NULL\"";
    assert_judged(own_rows, &key_left(), "pass|let by 68 bytes");

    let mut ownerless = key_left();
    ownerless.snapshots[0].rows[0].holder.process = Some("sshd".into());
    ownerless.snapshots[1].rows[1].holder.owner = Some(Owner::Unknown);
    let in_sshd = "where = \"secret = 'pw' AND process = 'sshd'\"";
    assert_judged(
        in_sshd,
        &ownerless,
        "no-verdict|the check might count 32 bytes",
    );
}

#[test]
fn an_allowance_counts_shared_bytes_once_and_leaves_none_of_them_as_other_taint() {
    let mut findings = key_left();
    findings.snapshots[1].rows.push(Row {
        address: 0x120,
        ..round_keys()
    });
    let allow = |limit| {
        format!("allow = [{{ where = \"secret = 'pw'\", max_bytes = {limit}, reason = 'in use' }}]")
    };
    assert_judged(
        &allow(48),
        &findings,
        "pass|let by 52 bytes of other forms and 48 allowed",
    );
    assert_judged(&allow(47), &findings, "fail|found 48 bytes");
}

#[test]
fn a_key_that_is_not_born_yet_or_left_nothing_casts_no_doubt() {
    let mut findings = left(vec![]);
    let mut unborn = findings.snapshots[1].exposures[0].clone();
    (unborn.secret, unborn.has_entered) = (key_by_use(0).name, false);
    let kind = format!(
        "{} was in no snapshot, as a wrong value would not be",
        unborn.secret
    );
    findings.losses.push(Loss { kind, count: 1 });
    findings.snapshots[1].exposures.push(unborn);
    let site = saved("", &findings);
    assert_eq!(
        site.select("SELECT message FROM checks"),
        ["let by 0 bytes of other forms"]
    );
    assert_eq!(site.select("SELECT count(*) FROM losses"), ["0"]);

    for exposure in &mut findings.snapshots[1].exposures {
        exposure.has_entered = !exposure.has_entered;
    }
    assert_judged("", &findings, "no-verdict|no secret had entered");
}

#[test]
fn material_in_a_release_neither_widens_forms_nor_hides_a_readable_copy() {
    let judged = |rows: Vec<Row>, keys: &str, start| {
        let mut findings = released("server");
        findings.releases[0].rows = rows;
        assert_judged(&format!("view = 'releases'\n{keys}"), &findings, start);
    };
    for row in [round_keys(), copy_of_key(0, 0)] {
        judged(vec![row.clone()], "", "fail|found 1 release with 32 bytes");
        judged(
            vec![row],
            "forms = ['plain', 'derived']",
            "pass|found no release; left out 32",
        );
    }
    let both = || vec![round_keys(), copy(0, None)];
    judged(
        both(),
        "where = 'readable'",
        "fail|found 1 release with 40 bytes",
    );
    judged(both(), "where = \"material = 'aes-round-keys'\"", "fail");
    judged(
        both(),
        "forms = ['plain']",
        "fail|found 1 release with 8 bytes",
    );
}

#[test]
fn exposure_counts_material_unless_twins_excuse_it() {
    let exposure = |row| {
        let sql = "SELECT secret, secret_bytes FROM exposure WHERE snapshot = 'after'";
        saved("", &left(vec![row])).select(sql)
    };
    assert_eq!(exposure(material(0, "rsa-p", "the prime p", 5)), ["pw|5"]);
    assert_eq!(
        exposure(compared(round_keys(), TwinFinding::Same)),
        ["pw|0"]
    );
    let mut of_key = exposure(copy_of_key(0, 1));
    of_key.sort();
    assert_eq!(of_key, ["key(stretch -> set_key) 1|32", "pw|0"]);
}

#[test]
fn the_views_give_descriptions_and_origins() {
    let site = saved("", &left(vec![round_keys(), copy_of_key(0, 0)]));
    assert_eq!(
        site.select("SELECT holds, made_from FROM residue ORDER BY id"),
        ["round keys 1 to 10|NULL", "NULL|pw"]
    );
    assert_eq!(
        site.select("SELECT holds FROM check_rows WHERE residue_id = 1"),
        ["round keys 1 to 10"]
    );
    assert_eq!(
        site.select("SELECT * FROM secrets WHERE name NOT LIKE '% 1' ORDER BY length"),
        [
            "demo-1|pw|8|NULL|NULL|NULL|NULL",
            "demo-1|key(stretch -> set_key) 0|32|pw|an AES-256 key|set_key < seal < main|stretch < unlock < main"
        ]
    );
}
