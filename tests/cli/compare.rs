//! `linger diff` and `linger merge`.

use linger_queries::NewRun;
use linger_records::Findings;

use crate::support::*;

fn site_with(all: &[&Findings]) -> TempStore {
    let site = TempStore::empty();
    all.iter()
        .for_each(|it| _ = site.save(&new_run(&scenario(""), it)));
    site
}

#[test]
fn diff_matches_by_caller_and_never_by_address() {
    let (mut moved, mut other) = (traced("server"), traced("server"));
    moved.snapshots[1].rows[0].address = 0x9000;
    moved.stacks[1] = stack("memmove parse main");
    other.stacks[1] = stack("memcpy log main");
    let site = site_with(&[&traced("server"), &moved, &other]);

    assert!(!printed(&site, &["diff", "demo-1", "demo-2"]).contains("gone"));
    let answer = linger(&site, &["diff", "demo-1", "demo-3"]);
    assert_eq!(answer.status, 1);
    let after = "\
pw at after: readable bytes 8 -> 8, other taint 0 -> 0
change  caller  bytes   id
new     log     0 -> 8  6
gone    parse   8 -> 0  2
";
    assert!(answer.stdout.ends_with(after), "{}", answer.stdout);
    assert_bad_input(
        linger(&site, &["diff", "demo-1", "demo-1"]),
        "name two different runs",
    );
}

#[test]
fn diff_by_identity_sees_a_new_call_path_and_one_more_copy() {
    let (mut other_path, mut twice) = (traced("server"), traced("server"));
    other_path.stacks[1] = stack("memcpy strdup parse audit main");
    let mut second = twice.snapshots[1].rows[0].clone();
    second.address += 64;
    twice.snapshots[1].rows.push(second);
    let site = site_with(&[&traced("server"), &other_path, &twice, &released("server")]);
    for (run, changes) in [
        ("demo-2", "1 new, 0 grown, 1 gone, 1 unchanged"),
        ("demo-3", "0 new, 1 grown, 0 gone, 1 unchanged"),
        ("demo-4", "logout < main"),
    ] {
        linger(&site, &["diff", "demo-1", run]).expect(0);
        (linger(&site, &["diff", "--by-identity", "demo-1", run]).expect(1)).says(changes);
    }
    let json = printed(
        &site,
        &["diff", "--by-identity", "--format=json", "demo-3", "demo-1"],
    );
    assert_eq!(
        [&parse(&json)[1]["bytes_a"], &parse(&json)[1]["bytes_b"]],
        [16, 8]
    );
}

#[test]
fn what_a_failed_run_never_saw_is_not_gone() {
    let (site, mut cut_short) = (site_with(&[&traced("server")]), traced("server"));
    cut_short.snapshots.pop();
    let failure = Some("the guest hung".into());
    site.save(&NewRun {
        failure,
        ..new_run(&scenario(""), &cut_short)
    });
    let answer = linger(&site, &["diff", "demo-1", "demo-2"]);
    assert_eq!(answer.status, 3);
    assert!(!answer.stdout.contains("gone") && answer.stderr.contains("pw at after, in demo-1"));
}

#[test]
fn merged_runs_keep_their_rows_and_chains() {
    let (site, other) = (
        site_with(&[&traced("first")]),
        site_with(&[&traced("second")]),
    );
    let source = other.store.to_str().unwrap();
    assert_bad_input(
        linger(&site, &["merge", source, "absent.db"]),
        "cannot merge absent.db",
    );
    assert_bad_input(linger(&site, &["merge", "./linger.db"]), "into itself");
    assert_eq!(site.select("SELECT name FROM runs"), ["demo-1"]);

    printed(&site, &["merge", source]);
    let chains = "SELECT x.process, x.snapshot, x.stack, p.writer, p.process FROM residue AS x
                  JOIN flows AS f ON f.id = x.flow_id AND f.run = x.run
                  JOIN flows AS p ON p.id = f.parent AND p.run = x.run";
    assert_eq!(
        site.select(&format!("{chains} WHERE x.run = 'demo-1-2'")),
        other.select(chains)
    );
    assert_eq!(other.select(chains).len(), 2);
}

#[test]
fn a_leak_that_gives_more_away_has_grown() {
    let mut one_byte = traced("server");
    one_byte.snapshots[1].rows[0].positions = vec![0];
    let site = site_with(&[&one_byte, &traced("server")]);
    let answer = linger(&site, &["diff", "demo-1", "demo-2"]);
    assert!(answer.status == 1 && answer.stdout.contains("grown"));
    printed(&site, &["diff", "demo-2", "demo-1"]);
}
