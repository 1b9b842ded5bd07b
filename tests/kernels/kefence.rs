//! Tests Kefence's reports, and how linger stores and explains them.

use std::os::unix::fs::symlink;
use std::process::Command;

use linger_support::{Answer, PASSWORD, Site, secure_kernel};

use crate::{ROOT, cache};

const FAULTS: &str =
    "(SELECT *, (SELECT name FROM snapshots WHERE guest_ns > f.guest_ns ORDER BY seq) AS setting
                       FROM faults AS f)";

/// Each bug's report, in order of name, with the guard page that detects it (empty for either).
const BUGS: [(&str, &str); 12] = [
    ("", "stale free 0 by commit_bug, freed by freed"),
    ("", "invalid free 8 by invalid_free"),
    (
        "",
        "overflow write 71 by overflow_into_padding, freed by overflow_into_padding",
    ),
    ("upper", "overflow read 72 by overflow_read"),
    ("upper", "overflow read 72 by overflow_to_user"),
    ("upper", "overflow write 72 by overflow_write"),
    (
        "",
        "stale read 0 by stale_after_krealloc, freed by stale_after_krealloc",
    ),
    (
        "",
        "stale read 0 by stale_after_kvfree, freed by stale_after_kvfree",
    ),
    ("", "stale read 0 by stale_read, freed by freed"),
    ("", "stale write 71 by stale_write, freed by freed"),
    ("lower", "underflow read -1 by underflow_read"),
    ("lower", "underflow write -1 by underflow_write"),
];

/// The reports under one setting, each with its buffer's alignment and its outcome.
fn reports(site: &Site, setting: &str) -> Vec<[String; 3]> {
    let lines: Vec<String> = site.column(&format!(
        "SELECT concat(kind, ' ', access, ' ', offset, ' by ', stack, ';', ', freed by ' || freer,
                       ';', alignment, ';', outcome)
         FROM {FAULTS} WHERE setting = '{setting}' ORDER BY id"
    ));
    let is_bug = |name: &&str| {
        ["overflow_", "underflow_", "stale_", "invalid_", "commit_"]
            .iter()
            .any(|it| name.starts_with(it))
    };
    let report = |line: &String| {
        let parts = Vec::from_iter(line.split(';'));
        let (what, stack) = parts[0].split_once(" by ").unwrap();
        let bug = stack.split(" < ").find(is_bug).unwrap_or(stack);
        [
            format!("{what} by {bug}{}", parts[1]),
            parts[2].into(),
            parts[3].into(),
        ]
    };
    lines.iter().map(report).collect()
}

fn outcome<'a>(report: &str, mode: &'a str) -> &'a str {
    match mode {
        _ if report.contains(" free ") || report.contains("padding") => "go-on",
        "read-only" if report.contains(" write ") => "stop",
        _ => mode,
    }
}

pub fn assert_each_setting_reports_its_bugs(site: &Site) {
    assert!(reports(site, "unguarded").is_empty());
    let mut random_guards = Vec::new();
    for mode in ["stop", "read-only", "writable"] {
        for guard in ["upper", "lower"] {
            let found = BUGS.iter().filter(|bug| ["", guard].contains(&bug.0));
            let expected = found.map(|(_, report)| [*report, guard, outcome(report, mode)]);
            assert_eq!(
                reports(site, &format!("{guard} {mode}")),
                Vec::from_iter(expected)
            );
        }
        let random = reports(site, &format!("random {mode}"));
        for (guard, bug) in BUGS {
            let found = random.iter().find(|it| it[0] == bug);
            assert!(
                found.map_or(!guard.is_empty(), |it| it[1].starts_with(guard)
                    && it[2] == outcome(bug, mode)),
                "{bug}: {random:?}"
            );
            random_guards.extend(found.map(|it| it[1].clone()));
        }
    }
    assert!(
        ["upper", "lower"]
            .iter()
            .all(|it| random_guards.contains(&it.to_string()))
    );
}

/// The text of the source line at a `place` such as `mm/kefence/test_kefence.c:12`.
fn source_at(place: &str) -> &'static str {
    let patch = include_str!(
        "../../defences/kefence/0002-mm-kefence-add-modules-with-a-bug-of-each-kind.patch"
    );
    let (file, line) = place.split_once(':').unwrap();
    assert!(file.ends_with("mm/kefence/test_kefence.c"), "{file}");
    let source = patch
        .split_once("+++ b/mm/kefence/test_kefence.c\n")
        .unwrap()
        .1;
    source
        .lines()
        .nth(line.parse().unwrap())
        .unwrap()
        .trim_start_matches(['+', '\t'])
}

#[test]
fn each_bug_gets_its_report_under_each_setting() {
    let site = Site::in_both_modes();
    site.linger(&["check", "kefence", "--kernel", secure_kernel()])
        .expect(0);
    assert_each_setting_reports_its_bugs(&site);

    let first = |column: &str, bug: &str| -> String {
        site.value(&format!(
            "SELECT concat({column}) FROM faults WHERE stack LIKE '%{bug}%' ORDER BY id LIMIT 1"
        ))
    };
    assert_eq!(
        first(
            "module, ' ', allocator, ' ', size, ' ', freer_module, ' ', task",
            "stale_read"
        ),
        "test_kefence commit_bug 72 test_kefence dd"
    );
    assert_eq!(
        source_at(&first("allocator_line", "stale_read")),
        "char *buffer = kzalloc(SIZE, GFP_KERNEL);"
    );
    assert_eq!(
        source_at(&first("freer_line", "stale_read")),
        "kfree(buffer);"
    );

    assert_eq!(first("function", "invalid_free"), "invalid_free");
    let blamed = "SELECT count(*) FROM faults WHERE function LIKE 'k%'";
    assert_eq!(site.value::<i64>(blamed), 0);

    for (bug, verdict, has_chain) in [
        (
            "stale_read",
            "secret reached: the buffer held 16 bytes from token when it was freed",
            true,
        ),
        (
            "stale_write",
            "secret at risk: the buffer held 16 bytes from token when it was freed",
            true,
        ),
        (
            "overflow_read",
            "secret at risk: the buffer held 16 bytes from token, but",
            true,
        ),
        ("overflow_to_user", "secret none", false),
    ] {
        let answer = site
            .linger(&["why", "--fault", &first("id", bug)])
            .expect(0)
            .says(verdict);
        assert_eq!(
            answer.stdout.contains("agent"),
            has_chain,
            "{}",
            answer.stdout
        );
        assert!(!answer.stdout.contains(PASSWORD));
    }
    site.linger(&["why", "--fault", "1", "--format", "json"])
        .expect(0)
        .says(r#""reached_secret":"#);
    site.linger(&["why", "--fault", "999"])
        .expect(2)
        .says("no fault 999");

    // These are the buffers that killed tasks never freed. A freed buffer is zeroed at once.
    let in_buffers = "snapshot = 'upper stop' AND region = 'kefence' AND detail LIKE '%commit_bug in test_kefence%'";
    assert_eq!(site.whole_copies(PASSWORD.as_bytes(), in_buffers), 2);
}

#[test]
fn buffers_are_counted_zeroed_and_quarantined_and_checks_see_faults() {
    let scenario = format!(
        r#"steps = [
             {{ snapshot = 'nothing guarded' }},
             {{ run = 'modprobe test_kefence; cat >/run/a', stdin = '{{{{a}}}}' }},
             {{ run = 'cp /run/a /proc/test_kefence/correct_use; cd /sys/kernel/mm/kefence; echo $(cat fallback_*)', expect = '1 1 0' }},
             {{ run = 'cat >/proc/test_kefence/overflow_read', stdin = '{{{{b}}}}' }},
             {{ snapshot = 'freed' }},
             {{ run = 'for i in $(seq 300); do echo >/proc/test_kefence/overflow_read; done; sleep 0.1' }},
             {{ run = 'cd /sys/kernel/mm/kefence; grep -x 0 pages && [ $(cat slots) -gt 100 ] && [ $(cat slots) -lt 260 ]' }},
             {{ run = 'cat >/proc/test_kefence/stale_read', stdin = '{{{{b}}}}', status = 137 }},
             {{ run = 'dmesg', expect = 'BUG: Kefence: stale read at offset 0 of a buffer of 72 bytes' }},
             {{ run = "dmesg | grep -A8 Kefence: | grep -c -E 'allocated by commit_bug at .*c:[0-9]+ .test_kefence|freed by freed at|  stale_read.0x'", expect = '3' }},
             {{ snapshot = 'faulted' }},
           ]
           guest = {{ append = 'kefence.align=lower kefence.quarantine=100 secure_dealloc.pages=0' }}
           secrets = {{ a = '{PASSWORD}', b = 'other-7uTq93XbWm' }}
           checks = [
             {{ view = 'faults', at = 'nothing guarded', expect = 'none' }},
             {{ view = 'faults', at = 'freed', expect = 'none' }},
             {{ view = 'faults', at = 'freed', expect = 'some' }},
             {{ view = 'faults', at = 'faulted', expect = 'none' }},
             {{ view = 'faults', at = 'faulted', expect = 'none', where = "kind = 'stael'" }},
             {{ view = 'faults', at = 'faulted', expect = 'none', allow = [{{ where = "secret = 'b'", reason = 'known' }}] }},
           ]"#
    );
    let site = Site::new();
    site.write("scenario.toml", scenario);
    let answer = site
        .linger(&["check", "scenario.toml", "--kernel", secure_kernel()])
        .expect(1);
    answer.says("fault 1: stale read at offset 0 of 72 bytes");
    assert_eq!(
        site.column::<String>("SELECT verdict FROM checks ORDER BY seq"),
        ["no-verdict", "pass", "fail", "fail", "no-verdict", "pass"]
    );
    assert!(
        site.value::<i64>(
            "SELECT count(*) FROM flows WHERE stack LIKE '%commit_bug%' AND region = 'kefence'"
        ) > 0
    );
    assert_eq!(
        site.bytes("snapshot = 'freed' AND place = 'ram' AND caller = 'commit_bug'"),
        0
    );

    for (terms, refusal) in [
        ("forms = ['plain']", "no `forms`"),
        ("where = 'readable'", "no such column"),
    ] {
        let scenario = format!(
            "steps = [{{ snapshot = 'a' }}]\nsecrets.a = '{PASSWORD}'
             checks = [{{ view = 'faults', at = 'a', expect = 'none', {terms} }}]"
        );
        site.play(&scenario, &[]).expect(2).says(refusal);
    }
}

#[test]
fn a_module_of_ones_own_is_guarded_and_named_by_its_own_path() {
    let site = Site::new();
    site.write("tiny/Kbuild", "obj-m := tiny.o\nccflags-y += -DKEFENCE\n");
    site.write("tiny/tiny.c", include_str!("tiny.c"));
    let scenario = format!(
        "steps = [{{ run = 'echo 13 >/sys/module/tiny/parameters/write_at', stdin = '{{{{a}}}}' }},
                  {{ snapshot = 'a' }}]
         secrets.a = '{PASSWORD}'"
    );
    site.play(
        &scenario,
        &["--kernel", secure_kernel(), "--module", "tiny"],
    )
    .expect(0);
    assert_eq!(
        site.column::<String>("SELECT concat_ws(' ', kind, function, allocator_line) FROM faults"),
        ["overflow write_at tiny.c:8"]
    );
}

pub const NO_WARNING: &str =
    r#"{ run = "! dmesg | grep -v 'BUG: Kefence' | grep -E 'WARNING|BUG|possible.*lock'" }"#;

pub fn with_last_steps(scenario: &str, last_steps: &str) -> String {
    let (steps, rest) = scenario.split_once("]\n\n[guest]").unwrap();
    format!("{steps}{last_steps}]\n[guest]{rest}")
}

/// Runs a shortened form of the Kefence benchmark with all of ext4 guarded, and expects no report.
pub fn guarded_ext4(options: &[&str], last_steps: &str) {
    let (site, bench) = (Site::new(), format!("{ROOT}/benches/kefence"));
    let work = include_str!("../../benches/kefence/work.toml").lines();
    let work = Vec::from_iter(work.filter(|line| !line.contains("exec ="))).join("\n");
    let work = with_last_steps(&work, last_steps);
    site.write(
        "work.toml",
        work.replace("seq 8", "seq 1").replace("2000", "300"),
    );
    symlink(format!("{bench}/files"), site.path("files")).unwrap();
    let patch = format!("{bench}/guard-ext4.patch");
    let arguments = [
        "check",
        "work.toml",
        "--patch",
        &patch,
        "--append",
        "kefence.align=random",
    ];
    site.linger(&[&arguments, options].concat()).expect(0);
    assert!(site.value::<i64>("SELECT max(guarded_allocations) FROM snapshots") > 1000);
}

#[test]
#[ignore = "compiles ext4 again; the tests of guarded modules above are its short form"]
fn a_guarded_file_system_works_with_no_report() {
    guarded_ext4(&[], NO_WARNING);
}

pub fn patches() -> Vec<String> {
    let folder = std::fs::read_dir(format!("{ROOT}/defences/kefence")).unwrap();
    let mut paths = Vec::from_iter(folder.map(|it| it.unwrap().path().display().to_string()));
    paths.sort();
    paths
}

/// Checks Kefence and the ptrace patch on a tree without secure deallocation, with no fuzz.
fn assert_the_patches_apply_alone(linux: linger_guest_images::Linux) {
    let (tree, site) = (linux.tree(&cache()).unwrap(), Site::new());
    let patches = ["kefence", "untraceable"].map(|it| linux.patches_of(it));
    let texts = patches.into_iter().flatten().flat_map(|it| it.text);
    site.write("all.patch", Vec::from_iter(texts));
    let mut git = Command::new("git");
    git.args(["apply", "--check", "--verbose"])
        .arg(site.path("all.patch"));
    git.env("GIT_CEILING_DIRECTORIES", tree.parent().unwrap());
    Answer::of(git.current_dir(tree))
        .expect(0)
        .says("Checking patch mm/slub.c")
        .says("Checking patch kernel/ptrace.c");
}

#[test]
fn the_series_applies_alone() {
    assert_the_patches_apply_alone(linger_guest_images::Linux::Stable);
}

#[test]
#[ignore = "fetches the newest source; the test above is its short form"]
fn the_series_applies_alone_to_the_newest_kernel() {
    assert_the_patches_apply_alone(linger_guest_images::Linux::Newest);
}
