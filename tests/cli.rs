//! The `linger` command, as far as it needs no guest.

#[path = "../queries/tests/common/mod.rs"]
mod common;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::Arc;

use common::*;
use linger_build_cache::{Cache, Key};
use linger_queries::NewRun;
use linger_records::{Direction, Form, Loss, Packet, Row};
use serde_json::json;

struct Answer {
    status: i32,
    stdout: String,
    stderr: String,
}

fn command(site: &Site, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_linger"));
    command
        .args(arguments)
        .current_dir(&site.folder)
        // Nothing can be built here, even if a refusal is missed.
        .env("LINGER_CACHE", "/dev/null/cache")
        .env_remove("LINGER_QEMU")
        .stdin(Stdio::null());
    command
}

fn answer(command: &mut Command) -> Answer {
    let output = command.output().unwrap();
    Answer {
        status: output.status.code().unwrap(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

fn linger(site: &Site, arguments: &[&str]) -> Answer {
    answer(&mut command(site, arguments))
}

#[track_caller]
fn printed(site: &Site, arguments: &[&str]) -> String {
    let answer = linger(site, arguments);
    assert_eq!(answer.status, 0, "{}", answer.stderr);
    answer.stdout
}

fn parse(json: &str) -> serde_json::Value {
    serde_json::from_str(json).unwrap()
}

#[track_caller]
fn assert_bad_input(answer: Answer, words: &str) {
    assert_eq!(
        (answer.status, &*answer.stdout),
        (2, ""),
        "{}",
        answer.stderr
    );
    assert!(answer.stderr.starts_with("error: "), "{}", answer.stderr);
    assert!(
        answer.stderr.contains(words),
        "no {words:?} in {}",
        answer.stderr
    );
}

#[test]
fn bad_input_to_run_exits_2_and_creates_nothing() {
    let site = Site::empty();
    let write = |name, text| fs::write(site.folder.path().join(name), text).unwrap();
    write("good.toml", scenario_text(""));
    write("key.toml", scenario_text("guest.pakages = []"));
    write(
        "sql.toml",
        scenario_text("checks = [{ at = 'after', expect = 'none', where = 'pdi' }]"),
    );
    for (arguments, words) in [
        ("key.toml", "key.toml:3:7"),
        ("sql.toml", "no such column: pdi"),
        ("absent.toml", "cannot read absent.toml"),
        ("apache", "did you mean `apache-login`?"),
        ("good.toml --secret pv=x", "did you mean `pw`?"),
        ("good.toml --secret pw", "NAME=VALUE"),
        ("good.toml --tracking elastic", "`elastic` is not built yet"),
        ("good.toml --kernel secure", "`secure` is not built yet"),
        ("good.toml --seed 9223372036854775808", "--seed"),
        ("good.toml --name=", "--name"),
        ("good.toml --run a", "--name"),
        ("good.toml --store good.toml", "not a linger store"),
        ("good.toml --store no/such.db", "no/such.db"),
    ] {
        assert_bad_input(
            answer(command(&site, &["run"]).args(arguments.split(' '))),
            words,
        );
    }
    let mut own_qemu = command(&site, &["run", "good.toml"]);
    assert_bad_input(
        answer(own_qemu.env("LINGER_QEMU", "absent.so")),
        "LINGER_QEMU",
    );
    assert_eq!(site.file_count(), 3);
}

#[test]
fn a_taken_name_is_refused_before_anything_is_built() {
    let site = Site::with_run(&findings(vec![], vec![]));
    fs::write(site.folder.path().join("s.toml"), scenario_text("")).unwrap();
    assert_bad_input(
        linger(&site, &["run", "s.toml", "--name", "demo-1"]),
        "already has",
    );
}

#[test]
fn reading_commands_create_no_store() {
    let site = Site::empty();
    for arguments in [
        &["where"][..],
        &["query", "SELECT 1"],
        &["pcap", "-o", "a.pcap"],
    ] {
        assert_bad_input(linger(&site, arguments), "no store at linger.db");
    }
    assert_eq!(site.file_count(), 0);
}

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
    let site = Site::with_run(&findings);
    assert_eq!(
        printed(&site, &["where", "pw", "--at", "before"]),
        "\
Run demo-1 (demo, kernel debian) at snapshot before

pw: 8 of 8 bytes are exposed [########]
place  holder  form   rows  whole  bytes  positions
ram    perl    plain     2      2     16  0-7
ram    sh      hex       1      0      4  0-1
Other taint: 100 bytes in 1 row (derived; in ram)

Losses: helper fsin (2)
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
    let site = Site::with_run(&findings(vec![], rows.collect()));
    let screen = printed(&site, &["where"]);
    assert!(
        screen.lines().count() <= 24 && screen.contains("484 more groups"),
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
    let site = Site::with_run(&findings(vec![], vec![copy(0, Some(SECRET))]));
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
    let site = Site::with_run(&nothing);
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

#[test]
fn query_prints_every_type_in_every_format() {
    let site = Site::with_run(&findings(vec![], vec![]));
    let sql = "SELECT NULL AS a, -1 AS b, 0.5 AS c, 'x,\"y' AS d, x'41ff0a' AS e, 2 AS e";
    let query = |format| printed(&site, &["query", sql, "--format", format]);
    assert_eq!(
        query("table"),
        "a   b    c  d     e        e\n   -1  0.5  x,\"y  A\\xff\\n  2\n"
    );
    assert_eq!(query("csv"), "a,b,c,d,e,e\n,-1,0.5,\"x,\"\"y\",41ff0a,2\n");
    assert_eq!(
        parse(&query("json")),
        json!([{ "a": null, "b": -1, "c": 0.5, "d": "x,\"y", "e": "41ff0a", "e:1": 2 }])
    );
    assert_eq!(
        printed(
            &site,
            &["--format", "json", "query", "SELECT * FROM losses"]
        ),
        "[]\n"
    );
    assert_bad_input(
        linger(&site, &["query", "SELECT * FROM residu"]),
        "the views are",
    );
    assert_bad_input(linger(&site, &["query", "DELETE FROM _runs"]), "only read");
}

#[test]
fn query_reads_standard_input() {
    let site = Site::with_run(&findings(vec![], vec![]));
    let path = site.folder.path().join("q.sql");
    fs::write(&path, "\u{feff}-- the last run\r\nSELECT :run AS r;\r\n").unwrap();
    let answer = answer(command(&site, &["query"]).stdin(fs::File::open(path).unwrap()));
    assert_eq!(answer.stdout, "r\ndemo-1\n", "{}", answer.stderr);
}

#[test]
fn text_from_the_guest_stays_text() {
    let name = "=1+1\u{1b}[2J\u{9b}\u{202e}";
    let site = Site::with_run(&findings(vec![], vec![copy(0, Some(name))]));
    let query = |format| {
        printed(
            &site,
            &["query", "SELECT process FROM residue", "--format", format],
        )
    };
    let error = linger(&site, &["where", name]).stderr;
    for output in [
        query("table"),
        query("json"),
        printed(&site, &["where"]),
        error,
    ] {
        assert!(output.contains("=1+1\\u"), "{output}");
        assert!(
            !output.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
            "{output:?}"
        );
    }
    assert_eq!(parse(&query("json"))[0]["process"], name);
    assert_eq!(query("csv"), format!("process\n'{name}\n"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let site = Site::with_run(&findings(vec![], vec![copy(0, None)]));
    let closed = || std::io::pipe().unwrap().1;
    for (arguments, status) in [
        (&["where"][..], 0),
        (&["pcap", "-o", "-"], 0),
        (&["where", "x"], 2),
    ] {
        let answer = answer(command(&site, arguments).stdout(closed()).stderr(closed()));
        assert_eq!(answer.status, status);
    }
}

#[test]
fn pcap_writes_a_private_file_and_spares_the_store() {
    let mut findings = findings(vec![], vec![]);
    findings.packets = vec![Packet {
        guest_ns: 1,
        direction: Direction::In,
        content: SECRET.into(),
        tainted: vec![true; 8],
    }];
    let site = Site::with_run(&findings);
    printed(&site, &["pcap", "-o", "a.pcap"]);
    let path = site.folder.path().join("a.pcap");
    assert!(fs::read(&path).unwrap().ends_with(SECRET.as_bytes()));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    assert_bad_input(
        linger(&site, &["pcap", "-o", "./linger.db"]),
        "is the store",
    );
    assert_eq!(site.select("SELECT count(*) FROM packets"), ["1"]);
}

#[test]
fn list_names_scenarios_and_kernels() {
    let list = printed(&Site::empty(), &["list", "--format", "csv"]);
    assert!(
        list.contains("\nscenario,apache-login,A password") && list.contains("\nkernel,debian,")
    );
}

#[test]
fn cache_lists_and_prunes() {
    let site = Site::empty();
    let root = site.folder.path().join("cache");
    let cache = Cache::open_at(&root, Arc::new(|_| {})).unwrap();
    cache
        .artefact(&Key::new("thing", "one"), "Making it", |_| Ok(()))
        .unwrap();
    let entries = |arguments: &[&str]| {
        let mut command = command(&site, &["--format", "json", "cache"]);
        let answer = answer(command.args(arguments).env("LINGER_CACHE", &root));
        parse(&answer.stdout).as_array().unwrap().len()
    };
    assert_eq!(entries(&["prune", "--all"]), 0, "it is in use");
    drop(cache);
    assert_eq!((entries(&["prune"]), entries(&[])), (0, 1));
    assert_eq!((entries(&["prune", "--all"]), entries(&["list"])), (1, 0));
}
