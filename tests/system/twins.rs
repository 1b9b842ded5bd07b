//! Tests twins: the short matches that they excuse or keep, and what `--strict` finds with them.

use linger_support::{Answer, PASSWORD, Site, compile};

const PIN: &str = "4821";
/// The programs leave each case in a page of its own. This is how those pages' addresses start.
const CASE_PAGES: &str = "000000001000";
const UNTAINTED: &str = "detail LIKE '%untainted, but differs between twins%'";

/// `command` is the name of a program in `tests/guest`, and its arguments.
fn exec(secret: &str, options: &[&str], command: &[&str]) -> (Site, Answer) {
    let (site, secret) = (Site::new(), format!("pw={secret}"));
    compile(command[0], &site.path("program"));
    let start = ["exec", "--secret", &secret];
    let stdin = match options.contains(&"--stdin") {
        true => &[][..],
        false => &["--stdin", "{{pw}}"],
    };
    let answer = site.linger(&[&start, stdin, options, &["./program"], &command[1..]].concat());
    (site, answer)
}

/// The numbers of the pages in which `condition` selects a row of the program.
fn pages(site: &Site, condition: &str) -> Vec<i64> {
    site.column(&format!(
        "SELECT DISTINCT CAST(substr(vaddr, 13, 1) AS INTEGER) FROM residue
         WHERE in_program AND vaddr LIKE '{CASE_PAGES}%' AND {condition} ORDER BY 1"
    ))
}

fn pages_at_exit(site: &Site, condition: &str) -> Vec<i64> {
    pages(site, &format!("snapshot = 'exit' AND {condition}"))
}

#[test]
fn excess_taint_and_chance_do_not_fail_a_correct_program() {
    let (site, answer) = exec(PIN, &["--check", "releases"], &["twins_doubtful"]);
    answer.expect(0);
    assert_eq!(pages_at_exit(&site, "readable"), [0, 1, 2]);
}

#[test]
fn a_short_leak_counts_wherever_the_twin_has_its_copy() {
    let (site, answer) = exec(PIN, &["--check", "releases"], &["twins_doubtful", "leak"]);
    answer.expect(1);
    assert_eq!(pages_at_exit(&site, "recoverable"), [3, 4, 5, 6, 7, 8, 9]);
    let freed = "SELECT secret_bytes FROM releases WHERE in_program";
    assert_eq!(site.column::<i64>(freed), [1, 1]);
}

/// The program is a server here, which has left its matches and waits.
#[test]
fn a_scenario_plays_a_twin_only_if_its_sql_selects_short_matches_alone() {
    let play = |condition: &str, status| {
        let site = Site::new();
        compile("twins_doubtful", &site.path("files/bin/server"));
        let scenario = format!(
            "guest.files = 'files'
             secrets.pin = '{PIN}'
             steps = [
               {{ run = 'busybox mkfifo /run/p; /bin/server wait <>/run/p >/dev/null 2>&1 &' }},
               {{ run = 'cat >/run/p; sleep 1', stdin = '{{{{pin}}}}' }},
               {{ snapshot = 'exit' }},
             ]
             checks = [{{ at = 'exit', expect = 'none', may_be_empty = true, where = \"{condition}\" }}]"
        );
        site.write("scenario.toml", scenario);
        site.linger(&["check", "scenario.toml"]).expect(status);
        site.column::<String>(&format!(
            "SELECT coalesce(twins, '') FROM residue
             WHERE readable AND vaddr LIKE '{CASE_PAGES}%' ORDER BY vaddr"
        ))
    };
    let in_pages = format!("vaddr LIKE '{CASE_PAGES}%'");
    assert_eq!(play(&in_pages, 0), ["same", "chance", "chance"]);
    assert_eq!(play("place = 'nic'", 0), [""; 3]);
}

#[test]
fn a_long_copy_needs_no_twin() {
    let (site, answer) = exec("4821Zq7vK2xW9pLm", &[], &["twins_doubtful", "long"]);
    answer.expect(1);
    assert_eq!(pages_at_exit(&site, "recoverable"), [0, 1, 2, 3]);
}

#[test]
fn a_twin_that_takes_another_path_excuses_nothing() {
    let refusing = ["twins_doubtful", "refuse-if-even"];
    let (site, answer) = exec(PIN, &[], &refusing);
    answer
        .expect(1)
        .says("took another path (its output has other words)");
    assert_eq!(pages_at_exit(&site, "recoverable"), [0, 1, 2]);

    let (site, answer) = exec(PIN, &["--twin", "pw=7395"], &refusing);
    let answer = answer.expect(0);
    assert!(!(answer.stdout + &answer.stderr).contains("7395"));
    assert_eq!(pages_at_exit(&site, "readable"), [0, 1, 2]);
}

#[test]
fn strict_has_no_verdict_if_the_twin_takes_another_path() {
    let options = ["--strict", "--allow", "region IN ('anon', 'heap', 'data')"];
    let (_, answer) = exec(PIN, &options, &["twins_doubtful", "exit-if-even"]);
    answer
        .expect(3)
        .says("took another path (one of its steps failed)");
}

#[test]
fn strict_finds_the_flows_that_taint_cannot_see() {
    exec(PASSWORD, &[], &["twins_hidden"]).1.expect(0);
    let (site, answer) = exec(PASSWORD, &["--strict"], &["twins_hidden"]);
    answer.expect(1);
    // These are a branch, a table of pointers, the address of a store, a segment base, and a part of
    // a secret that has been printed.
    assert_eq!(pages_at_exit(&site, UNTAINTED), [0, 1, 2, 3, 7]);
    assert_eq!(
        pages_at_exit(&site, "twins = 'differs'"),
        [0, 1, 2, 3, 4, 7]
    );
    assert_eq!(
        pages(&site, &format!("snapshot = 'child-exit' AND {UNTAINTED}")),
        [6]
    );
    let elsewhere =
        format!("SELECT region FROM residue WHERE {UNTAINTED} AND region != 'anon' ORDER BY 1");
    assert_eq!(
        site.column::<String>(&elsewhere),
        ["saved-registers", "ymm5"]
    );
    let freed = "SELECT kind FROM strict_releases WHERE in_program ORDER BY guest_ns";
    assert_eq!(site.column::<String>(freed), ["free", "munmap"]);
}

/// The program also shows what `--strict` does not see: a device's memory, and a copy that is older
/// than the secret.
#[test]
fn strict_passes_public_hashes_and_time_stamps() {
    let (site, answer) = exec(PASSWORD, &["--strict"], &["twins_correct"]);
    answer.expect(0);
    assert_eq!(pages_at_exit(&site, "twins = 'public'"), [0]);
    assert!(
        site.losses()
            .iter()
            .any(|it| it.contains("taken for noise"))
    );
}

#[test]
fn strict_changes_a_secret_that_the_program_makes() {
    let (site, answer) = exec(PASSWORD, &["--strict"], &["twins_correct", "key"]);
    answer.expect(1);
    assert_eq!(pages_at_exit(&site, UNTAINTED), [3]);
}

#[test]
#[ignore = "it plays three secrets four times each"]
fn strict_changes_every_secret() {
    let options = [
        "--strict",
        "--secret",
        "pin=4821",
        "--stdin",
        "{{pw}}{{pin}}",
    ];
    let (site, answer) = exec(PASSWORD, &options, &["twins_correct", "pin"]);
    answer.expect(1);
    assert_eq!(pages_at_exit(&site, UNTAINTED), [3]);
    assert_eq!(site.bytes(&format!("snapshot = 'exit' AND {UNTAINTED}")), 1);
}
