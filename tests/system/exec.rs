//! Tests `linger exec`, and the `exec` step of a scenario.

use std::fs;
use std::process::Command;

use linger_support::{Answer, PASSWORD, Site, compile, need_host_packages};

fn vault() -> Site {
    with_vault(Site::new())
}

fn with_vault(site: Site) -> Site {
    compile("vault", &site.path("vault"));
    site
}

/// Runs `linger exec` with `line` split at spaces, and asserts that the secret is never printed.
fn exec(site: &Site, line: &str) -> Answer {
    let secret = format!("pw={PASSWORD}");
    let words = ["exec", "--secret", &secret]
        .into_iter()
        .chain(line.split(' '));
    let answer = site.linger(&Vec::from_iter(words));
    assert!(!answer.stdout.contains(PASSWORD) && !answer.stderr.contains(PASSWORD));
    answer
}

#[test]
fn a_secret_enters_by_stdin_argument_environment_file_and_terminal() {
    let site = vault();
    for (line, size) in [
        (r"--stdin {{pw}}\n -- ./vault input", 17),
        ("-- ./vault argument {{pw}}", 16),
        ("--env PASSWORD={{pw}} -- ./vault variable", 16),
        ("--file /etc/key={{pw}} -- ./vault file /etc/key", 16),
        (
            r"--prompt First: --tty {{pw}}\n --prompt Again: --tty x\n -- ./vault terminal",
            19,
        ),
    ] {
        exec(&site, line)
            .expect(0)
            .says(&format!("took {size} bytes"));
        exec(&site, &format!("{line} keep"))
            .expect(1)
            .says("bytes 0-15 of `pw` are left in static data");
    }
}

#[test]
fn a_page_filled_by_direct_io_belongs_to_the_program() {
    let line = "--file /etc/key={{pw}} --at take ./vault direct /etc/key";
    exec(&with_vault(Site::in_both_modes()), line)
        .expect(1)
        .says("bytes 0-15 of `pw` are left in a page that went back");
}

#[test]
fn a_child_is_checked_before_the_next_one_overwrites_it() {
    let site = vault();
    site.write(
        "wrapper",
        "#!/bin/sh\n./vault input \"$1\"\nfor _ in 1 2 3; do /bin/true; done\n",
    );
    let line = "--secret other=Xk3mQ9vB7nLp --file x={{other}}{{pw}} --copy vault";
    exec(&site, "--stdin {{pw}} --copy vault ./wrapper wipe").expect(0);
    exec(&site, "--stdin {{pw}} --copy vault ./wrapper keep")
        .expect(1)
        .says("at `child-exit`: vault[");
    exec(
        &site,
        &format!("{line} -- sh -c ./vault\tfile\tx\tkeep;/bin/true"),
    )
    .expect(1)
    .says("of `other`");
}

#[test]
fn output_is_passed_on_as_text() {
    let answer = exec(&vault(), "--stdin {{pw}} ./vault input").expect(0);
    assert!(answer.stdout.starts_with("took 16 bytes\n"));
    assert!(answer.stderr.contains("\\u{1b}[2Jon standard error\n"));

    let site = Site::new();
    exec(&site, "--stdin {{pw}} cat")
        .expect(1)
        .says("****************");
    let answer = exec(&site, "--format json --stdin {{pw}} cat").expect(1);
    let checks: serde_json::Value = serde_json::from_str(&answer.stdout).unwrap();
    assert_eq!(checks[0]["verdict"], "fail");
}

#[test]
fn a_programs_own_failure_is_never_a_pass() {
    let site = vault();
    for (line, complaint) in [
        ("./vault input fail", "status 7, not 0"),
        ("./vault input crash", "134 stands for SIGABRT"),
        ("--timeout 5s ./vault input hang", "timed out"),
        ("--at attempt ./vault input jump", "did not return"),
        (
            "--watch key=000102030405060708090a0b0c0d0e0f ./vault input",
            "before the first step",
        ),
        ("./vault nothing", "never read the secret pw"),
        ("--expect Welcome ./vault input", "lacks \"Welcome\""),
        (
            r"--prompt Passwort: --tty x\n ./vault input",
            "without showing the prompt",
        ),
        (
            "--at never_called ./vault input",
            "never_called never returned",
        ),
        ("--where pid=0 ./vault input", "matches nothing"),
        (
            "--check misspelt ./vault input",
            "never taken; the run's snapshots are: exit",
        ),
    ] {
        exec(&site, &format!("--stdin {{{{pw}}}} {line}"))
            .expect(3)
            .says(complaint);
    }
    exec(&site, "./vault input").expect(3).says("the secret pw");
    exec(&site, "--stdin {{pw}} --status 7 ./vault input fail").expect(0);
}

#[test]
fn a_function_is_checked_at_each_return() {
    let site = vault();
    exec(&site, "--stdin {{pw}} --at wipe ./vault input thread").expect(0);
    let names: Vec<String> = site.column("SELECT name FROM snapshots ORDER BY seq");
    assert_eq!(names, ["wipe", "wipe#2", "exit", "after"]);
    let checked: Vec<String> = site.column("SELECT snapshot FROM checks ORDER BY seq");
    assert_eq!(checked, names[..3]);

    exec(&site, "--stdin {{pw}} --at take ./vault input")
        .expect(1)
        .says("at `take`");
    exec(&site, "--stdin {{pw}} --at derive ./vault input")
        .expect(2)
        .says("is inlined");
    exec(&site, "--stdin {{pw}} --at tale ./vault input")
        .expect(2)
        .says("no function `tale`");
}

#[test]
fn the_check_takes_forms_conditions_and_allowances() {
    let site = vault();
    for (options, then, status) in [
        ("--forms derived", "wipe", 1),
        ("--allow region='data'", "keep", 0),
        ("--allow region='heap'", "keep", 1),
        ("--where region='data'", "keep", 1),
        ("--where region='heap' --may-be-empty", "keep", 0),
    ] {
        exec(
            &site,
            &format!("--stdin {{{{pw}}}} {options} ./vault input {then}"),
        )
        .expect(status);
    }
}

#[test]
fn a_copy_outside_the_program_never_looks_checked() {
    let site = vault();
    let line = |options| format!("--file /etc/key={{{{pw}}}} {options} ./vault file /etc/key");
    exec(&site, &line("--forms plain"))
        .expect(0)
        .says("bytes outside the program were not checked, in /etc/key");
    exec(&site, &line("--where path='/etc/key'"))
        .expect(3)
        .says("nothing of the program's own");
}

#[test]
fn a_watched_value_is_found_with_its_writer() {
    let site = with_vault(Site::in_both_modes());
    let bytes = PASSWORD.as_bytes();
    let key = Vec::from_iter((0..32).map(|at| bytes[at % 16].wrapping_add(bytes[(at + 1) % 16])));
    let watch = |key: &[u8]| {
        format!(
            "--stdin {{{{pw}}}} --watch key={} ./vault input",
            hex::encode(key)
        )
    };
    exec(&site, &watch(&key))
        .expect(1)
        .says("bytes 0-31 of `key`")
        .says("hashed[i] = held");
    exec(&site, &watch(&[key[1..].to_vec(), vec![1]].concat()))
        .expect(1)
        .says("bytes 0-30 of `key`");
    exec(&site, &watch(&Vec::from_iter(key.iter().map(|byte| !byte))))
        .expect(0)
        .says("key was in no snapshot");
}

#[test]
fn a_saved_scenario_gives_the_same_rows() {
    let site = vault();
    site.write("data/notes", "x");
    fs::create_dir(site.path("ci")).unwrap();
    let line =
        r"--save ci/vault.toml --copy data --env A=b --at take --stdin {{pw}}\n ./vault input keep";
    exec(&site, line).expect(1);
    site.linger(&["check", "ci/vault.toml"]).expect(1);
    let rows = "SELECT group_concat(snapshot || address || stack, ' ' ORDER BY id) FROM residue GROUP BY run";
    let runs: Vec<String> = site.column(rows);
    assert!(runs.len() == 2 && runs[0] == runs[1]);
}

fn random_bytes(length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    Vec::from_iter((0..length).map(|_| random.u8(..)))
}

#[test]
fn secrets_may_be_short_foreign_binary_or_long() {
    assert_each_is_found_only_if_kept(&[
        b"pin",
        "pässwörd-密码".as_bytes(),
        b"\0\xff\n\r\x80abc\0\x1b",
        &random_bytes(80 << 10),
    ]);
}

#[test]
#[ignore = "slow; the test above is its short form"]
fn a_secret_may_be_a_megabyte_long() {
    assert_each_is_found_only_if_kept(&[&random_bytes(1 << 20)]);
}

fn assert_each_is_found_only_if_kept(secrets: &[&[u8]]) {
    let site = vault();
    for secret in secrets {
        site.write("secret", secret);
        let line = "exec --secret-file s=secret --stdin {{s}} ./vault input";
        site.linger(&Vec::from_iter(line.split(' '))).expect(0);
        let answer = site.linger(&Vec::from_iter(line.split(' ').chain(["keep"])));
        answer
            .expect(1)
            .says(&format!("bytes 0-{} of `s`", secret.len() - 1));
    }
}

#[test]
fn static_and_dynamic_programs_and_scripts_run() {
    need_host_packages(&["g++"]);
    let site = Site::new();
    site.write("keep.cpp", include_str!("../guest/keep.cpp"));
    let build = |line: &str| {
        Answer::of(
            Command::new("g++")
                .args(line.split(' '))
                .current_dir(site.path("")),
        )
        .expect(0)
    };
    build("-g -O1 -static keep.cpp -o static");
    build("-g -O1 -fPIC -shared -Dmain=library_main keep.cpp -o libkeep.so");
    site.write(
        "caller.cpp",
        "int library_main(); int main() { return library_main(); }",
    );
    build("caller.cpp -L. -lkeep -Wl,-rpath,$ORIGIN/elsewhere:$ORIGIN -o dynamic");
    for line in ["./static", "./dynamic", "--host-libc ./dynamic"] {
        let answer = exec(&site, &format!("--stdin {{{{pw}}}} --at unlock {line}"));
        answer.expect(1).says("keep.cpp:").says("Vault::unlock()");
    }
    assert_eq!(
        site.column::<String>("SELECT DISTINCT process FROM residue WHERE in_program"),
        ["static", "dynamic"]
    );

    site.write(
        "script",
        "#!/usr/bin/env bash\necho \"$1\" \"$(cat notes)\"\nread -r password\necho ${password:0:5}\n",
    );
    site.write("notes", "copied");
    exec(&site, r"--stdin {{pw}}\n --copy notes ./script hello")
        .expect(1)
        .says("hello copied *****");
    exec(&site, r"--stdin {{pw}}\n --copy notes bash script hello")
        .expect(1)
        .says("hello copied *****");
}

#[test]
fn a_snapshot_waits_for_a_function_of_a_process_or_a_module() {
    let site = Site::new();
    compile("vault", &site.path("files/usr/bin/vault"));
    let scenario = format!(
        "steps = [
            {{ snapshot = 'wiped', on_return = 'wipe', process = 'vault' }},
            {{ snapshot = 'holding', on_call = 'wipe', process = 'vault' }},
            {{ run = 'vault input', stdin = '{{{{pw}}}}' }},
            {{ run = 'mkfifo f; (exec vault file f) & sleep 1' }},
            {{ snapshot = 'running', on_return = 'wipe', process = 'vault' }},
            {{ snapshot = 'module', on_return = 'ext4_file_write_iter' }},
            {{ run = 'echo word >f; sleep 1; echo >file' }},
            {{ snapshot = 'renamed', on_call = 'getppid', process = 'worker' }},
            {{ run = '''perl -e '$0 = q(worker); getppid' ''' }},
        ]
        guest.files = 'files'
        secrets.pw = '{PASSWORD}'"
    );
    site.play(&scenario, &[]).expect(0);
    let names: Vec<String> = site.column("SELECT name FROM snapshots ORDER BY seq");
    assert_eq!(names, ["holding", "wiped", "running", "module", "renamed"]);
    let held = |name| {
        site.bytes(&format!(
            "snapshot = '{name}' AND readable AND process = 'vault' AND region = 'data'"
        ))
    };
    assert!(held("holding") == 16 && held("wiped") == 0);
}
