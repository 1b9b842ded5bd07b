//! Tests the parts of the `linger` command that need no guest.

mod baselines;
mod compare;
mod copies;
mod images;
mod keys;
mod output_files;
mod query;
mod released;
mod releases;
mod report;
mod shell;
mod support;
mod whereabouts;
mod why;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use linger_build_cache::{Cache, Key};
use linger_records::{Direction, Packet};
use support::*;

#[test]
fn bad_input_to_run_exits_2_and_creates_nothing() {
    let site = TempStore::empty();
    let write = |name, text| fs::write(site.folder.path().join(name), text).unwrap();
    write("good.toml", scenario_text(""));
    write("key.toml", scenario_text("guest.pakages = []"));
    write(
        "sql.toml",
        scenario_text("checks = [{ at = 'after', expect = 'none', where = 'pdi' }]"),
    );
    write(
        "at.toml",
        scenario_text(
            "checks = [{ at = 'after', expect = 'none', where = \"snapshot = 'before'\" }]",
        ),
    );
    for (arguments, words) in [
        ("at.toml", "`at` picks the snapshot"),
        ("key.toml", "key.toml:3:7"),
        ("sql.toml", "no such column: pdi"),
        ("absent.toml", "cannot read absent.toml"),
        ("apache", "did you mean `apache-login`?"),
        ("good.toml --secret pv=x", "did you mean `pw`?"),
        ("good.toml --secret pw", "NAME=VALUE"),
        ("good.toml --tracking some", "use `elastic`"),
        ("good.toml --kernel secrue", "did you mean `secure`?"),
        ("good.toml --kernel .", "not the top of a Linux source tree"),
        (
            "good.toml --patch good.toml",
            "a kernel that linger compiles",
        ),
        (
            "good.toml --kernel stock --patch absent",
            "cannot read absent",
        ),
        (
            "good.toml --kernel stock --kernel-config good.toml",
            "good.toml:1: expected CONFIG_",
        ),
        (
            "good.toml --kernel stock --module .",
            "no Kbuild or Makefile",
        ),
        (
            "good.toml --kernel stock --vmlinux good.toml",
            "a bzImage or a .deb",
        ),
        ("good.toml --seed 9223372036854775808", "--seed"),
        ("good.toml --name=", "--name"),
        ("good.toml --run a", "--name"),
        ("good.toml --store good.toml", "not a linger store"),
        ("good.toml --store no/such.db", "no/such.db"),
    ] {
        assert_bad_input(
            Answer::of(command(&site, &["run"]).args(arguments.split(' '))),
            words,
        );
    }
    let mut own_qemu = command(&site, &["run", "good.toml"]);
    assert_bad_input(
        Answer::of(own_qemu.env("LINGER_QEMU", "absent.so")),
        "LINGER_QEMU",
    );
    assert_eq!(site.file_count(), 4);
}

#[test]
fn a_taken_name_is_refused_before_anything_is_built() {
    let site = TempStore::with_run(&findings(vec![], vec![]));
    fs::write(site.folder.path().join("s.toml"), scenario_text("")).unwrap();
    assert_bad_input(
        linger(&site, &["run", "s.toml", "--name", "demo-1"]),
        "already has",
    );
}

#[test]
fn reading_commands_create_no_store() {
    let site = TempStore::empty();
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
fn a_closed_pipe_is_no_error() {
    let site = TempStore::with_run(&findings(vec![], vec![copy(0, None)]));
    let closed = || std::io::pipe().unwrap().1;
    for (arguments, status) in [
        (&["where"][..], 0),
        (&["pcap", "-o", "-"], 0),
        (&["where", "x"], 2),
    ] {
        let answer = Answer::of(command(&site, arguments).stdout(closed()).stderr(closed()));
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
    let site = TempStore::with_run(&findings);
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
    let list = printed(&TempStore::empty(), &["list", "--format", "csv"]);
    assert!(
        list.contains("\nscenario,apache-login,A password") && list.contains("\nkernel,debian,")
    );
}

#[test]
fn cache_lists_and_prunes() {
    let site = TempStore::empty();
    let root = site.folder.path().join("cache");
    let cache = Cache::open_at(&root, Arc::new(|_| {})).unwrap();
    cache
        .artefact(&Key::new("thing", "one"), "Making it", |_| Ok(()))
        .unwrap();
    let entries = |arguments: &[&str]| {
        let mut command = command(&site, &["--format", "json", "cache"]);
        let answer = Answer::of(command.args(arguments).env("LINGER_CACHE", &root));
        parse(&answer.stdout).as_array().unwrap().len()
    };
    assert_eq!(entries(&["prune", "--all"]), 0, "it is in use");
    drop(cache);
    assert_eq!((entries(&["prune"]), entries(&[])), (0, 1));
    assert_eq!((entries(&["prune", "--all"]), entries(&["list"])), (1, 0));
}

#[test]
fn a_mistake_beside_a_secret_does_not_print_it() {
    let site = TempStore::empty();
    let path = site.folder.path().join("s.toml");
    let assert_masked = |arguments: &[&str]| {
        let answer = linger(&site, &[&["run", "s.toml"], arguments].concat());
        assert!(!answer.stderr.contains("8675309"), "{}", answer.stderr);
        assert_bad_input(answer, "");
    };
    for secrets in [
        "[secrets]\npw = \"8675309",
        "[secrets]\npw = 8675309",
        "[secrets.pw]\nhex = '8675309'",
        "secrets.pw = { text = 'a 8675309' }",
        "secrets = { pw = '8675309', 'a b' = 'x' }",
    ] {
        fs::write(&path, format!("steps = [{{ snapshot = 'a' }}]\n{secrets}")).unwrap();
        assert_masked(&[]);
    }
    fs::write(&path, scenario_text("")).unwrap();
    assert_masked(&["--secret", "pw", "8675309"]);
    assert_masked(&["--secret", "8675309=="]);
}

#[test]
fn bad_input_to_exec_exits_2_and_creates_nothing() {
    let site = TempStore::empty();
    for (arguments, words) in [
        ("./absent", "cannot run ./absent"),
        ("no-such-program", "not on the host's PATH"),
        ("--secret a=1 --secret a=2 true", "a is given twice"),
        ("--stdin {{pw}} true", "unknown secret `pw`"),
        (r"--stdin C:\Users true", r"write \\"),
        ("--env PASSWORD true", "--env needs a name"),
        ("--tty a --prompt b true", "needs a --tty after it"),
        ("--watch key=xyz true", "not hex"),
        ("--forms plane true", "did you mean `plain`?"),
        ("--where pdi=1 true", "no such column: pdi"),
        ("--copy absent true", "cannot copy"),
        ("--package Bad true", "not the name of a Debian package"),
        ("true --at main", "comes after the program"),
        ("--secret pw value true", "has no `=`"),
        ("--secret pw:value== true", "with a name of letters"),
        ("--save notes.txt true", "ends in .toml"),
    ] {
        let arguments = Vec::from_iter(["exec"].into_iter().chain(arguments.split(' ')));
        assert_bad_input(linger(&site, &arguments), words);
    }
    assert_eq!(fs::read_dir(&site.folder).unwrap().count(), 0);
}

#[test]
fn the_companions_of_the_binary_cover_every_command() {
    let site = TempStore::empty();
    let (completions, manual) = (
        printed(&site, &["completions", "bash"]),
        printed(&site, &["manual"]),
    );
    for command in [
        "run", "check", "exec", "where", "why", "query", "diff", "report", "merge", "cache",
    ] {
        assert!(
            completions.contains(&format!("linger,{command})")),
            "{command}"
        );
        assert!(
            manual.contains(&format!("LINGER {}", command.to_uppercase())),
            "{command}"
        );
    }
    assert!(completions.contains("--prompt") && manual.contains(r"\-\-prompt"));
    assert_eq!(parse(&printed(&site, &["schema"]))["required"][0], "steps");
    assert!(printed(&site, &["header"]).contains("void linger_taint("));
}
