//! `linger where`.

use linger_queries::NewRun;
use linger_records::{Form, Loss, Row};
use serde_json::json;

use crate::support::*;

#[test]
fn where_groups_readable_rows_and_sums_up_the_rest() {
    let piece = |address, positions: &[u32]| Row {
        length: 4,
        form: Form::Encoded,
        encoding: Some("hex".into()),
        positions: positions.to_vec(),
        ..copy(address, Some("sh"))
    };
    let mut findings = findings(
        vec![
            noise(0, 100),
            piece(100, &[0, 1]),
            copy(200, Some("perl")),
            copy(300, Some("perl")),
        ],
        vec![piece(100, &[0, 1]), piece(200, &[5])],
    );
    findings.losses = vec![Loss {
        kind: "helper fsin".into(),
        count: 2,
    }];
    let site = TempStore::with_run(&findings);
    assert_eq!(
        printed(&site, &["where", "pw", "--at", "before"]),
        "\
Run demo-1 (demo, kernel debian) at snapshot before

pw: 8 of 8 bytes are exposed [########]
holder  form   rows  exposes  id
perl    plain  2     whole    3
sh      hex    1     at 0-1   2
Other taint: 100 bytes in 1 row (derived; in ram)

Loss: helper fsin (2)
`linger why ID` shows how a copy got there; try `linger why 3`.
"
    );
    assert!(printed(&site, &["where"]).contains("pw: 3 of 8 bytes are exposed [##...#..]"));

    let records = parse(&printed(
        &site,
        &["where", "--at", "before", "--format", "json"],
    ));
    assert_eq!(records.as_array().unwrap().len(), 3);
    assert_eq!(
        (&records[0]["whole_copies"], &records[2]["form"]),
        (&json!(2), &json!("derived"))
    );

    assert_bad_input(linger(&site, &["where", "key"]), "try `pw`");
    assert_bad_input(
        linger(&site, &["where", "--at", "x"]),
        "try `before`, `after`",
    );
    assert_bad_input(linger(&site, &["where", "--run", "x"]), "try `demo-1`");
}

#[test]
fn where_fits_a_screen() {
    let rows = (0..500).map(|n| copy(n * 8, Some(&format!("worker{n}"))));
    let site = TempStore::with_run(&findings(vec![], rows.collect()));
    let screen = printed(&site, &["where"]);
    assert!(
        screen.lines().count() <= 24 && screen.contains("486 more groups"),
        "{screen}"
    );
    assert_eq!(
        printed(&site, &["where", "--format", "csv"])
            .lines()
            .count(),
        501
    );
}

#[test]
fn where_masks_secrets_unless_told_to_reveal_them() {
    let site = TempStore::with_run(&findings(vec![], vec![copy(0, Some(SECRET))]));
    let in_hex = hex::encode(SECRET);
    for (format, spelling) in [("table", SECRET), ("json", &in_hex), ("csv", &in_hex)] {
        let masked = printed(&site, &["where", "--format", format]);
        assert!(
            !masked.contains(SECRET) && !masked.contains(&in_hex),
            "{masked}"
        );
        assert!(printed(&site, &["where", "--format", format, "--reveal"]).contains(spelling));
    }
}

#[test]
fn only_a_run_with_a_verdict_is_called_clean() {
    let (scenario, nothing) = (scenario(""), findings(vec![], vec![]));
    let site = TempStore::with_run(&nothing);
    assert!(printed(&site, &["where"]).contains("pw: clean"));

    let (missed, no_snapshot) = (findings(vec![untracked(0xabc)], vec![]), Default::default());
    for (findings, failure, on_stdout, on_stderr) in [
        (
            &nothing,
            Some("the guest hung"),
            "pw: unknown",
            "the guest hung",
        ),
        (
            &no_snapshot,
            Some("it crashed"),
            "took no snapshot",
            "it crashed",
        ),
        (&missed, None, "0xabc", "tracking missed"),
    ] {
        site.save(&NewRun {
            failure: failure.map(str::to_owned),
            ..new_run(&scenario, findings)
        });
        let Answer {
            status,
            stdout,
            stderr,
        } = linger(&site, &["where"]);
        assert_eq!(status, 3);
        assert!(
            stdout.contains(on_stdout) && !stdout.contains("clean"),
            "{stdout}"
        );
        assert!(stderr.contains(on_stderr), "{stderr}");
        assert_eq!(linger(&site, &["where", "--format", "json"]).status, 3);
    }
    assert!(printed(&site, &["where", "--run", "demo-1"]).contains("pw: clean"));
}
