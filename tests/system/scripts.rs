//! The frames of scripts, the heaps of their interpreters, and the check where a script ends.

use std::fs;

use linger_support::{PASSWORD, ROOT, Site};

/// All the tests here use one guest.
const PACKAGES: [&str; 4] = ["nodejs", "perl", "php-cli", "python3"];

/// Runs one of `tests/guest/scripts`, which all leak. Gives the site, the script and linger's output.
fn exec(interpreter: &str, name: &str) -> (Site, String, String) {
    let (site, text) = (
        Site::new(),
        fs::read_to_string(format!("{ROOT}/tests/guest/scripts/{name}")).unwrap(),
    );
    site.write(name, &text);
    let packages = PACKAGES.map(|it| format!("--package {it}")).join(" ");
    let line = format!(
        "exec {packages} --secret pw={PASSWORD} --stdin {{{{pw}}}} -- {interpreter} {name}"
    );
    let output = site
        .linger(&Vec::from_iter(line.split(' ')))
        .expect(1)
        .stdout;
    (site, text, output)
}

fn line_of(text: &str, mark: &str) -> usize {
    text.lines().position(|it| it.ends_with(mark)).unwrap() + 1
}

/// The states, where the script ends, of the copies that this line made.
fn states(site: &Site, function: &str, line: &str) -> Vec<String> {
    site.column(&format!(
        "SELECT DISTINCT region || ' ' || state FROM residue WHERE snapshot = 'script-exit' AND secret_bytes = 16
         AND place = 'ram' AND region <> 'stack' AND caller_line LIKE '%{line}' AND stack LIKE '% < {function} < %'"
    ))
}

fn assert_kept_and_dropped(interpreter: &str, name: &str) {
    let (site, text, output) = exec(interpreter, name);
    let [kept, dropped] =
        [" kept", " dropped"].map(|mark| format!("{name}:{}", line_of(&text, mark)));
    assert_eq!(states(&site, "keep", &kept), ["heap live"]);
    assert_eq!(states(&site, "drop", &dropped), ["heap freed"]);
    let released = format!(
        "SELECT count(*) FROM releases WHERE kind = 'free' AND freed_by LIKE '% < drop < %' AND caller_line LIKE '%{dropped}'"
    );
    assert_eq!(site.value::<i64>(&released), 1);
    assert!(
        output.contains(&kept) && output.contains(" kept\n"),
        "{output}"
    );
}

#[test]
fn pythons_copies_have_their_lines_states_and_releases() {
    assert_kept_and_dropped("python3", "login.py");
}

#[test]
fn phps_copies_have_their_lines_states_and_releases() {
    assert_kept_and_dropped("php", "login.php");
}

#[test]
fn perls_copies_have_their_lines() {
    let (site, text, _) = exec("perl", "login.pl");
    let kept = format!("login.pl:{}", line_of(&text, " kept"));
    assert!(states(&site, "keep < (main)", &kept).contains(&"heap live".to_owned()));
    for mark in [" in an elsif", " alone in a block"] {
        let line = line_of(&text, mark);
        assert!(
            site.bytes(&format!("caller_line LIKE '%login.pl:{line}'")) >= 16,
            "{mark}"
        );
    }
}

#[test]
fn nodes_copies_have_their_functions_and_an_unknown_heap() {
    let (site, ..) = exec("node --no-concurrent-recompilation", "login.js");
    for function in ["interpreted", "compiled"] {
        let callers: Vec<String> = site.column(&format!(
            "SELECT DISTINCT caller.function FROM frames own JOIN frames caller
             ON caller.flow_id = own.flow_id AND caller.depth = own.depth + 1
             WHERE own.function = '{function}' AND own.object = '[javascript]'"
        ));
        assert_eq!(callers, ["(anonymous in /root/login.js)"]);
    }
    let from_compiled_code = "SELECT count(*) FROM flows WHERE writer = 'compiled' AND pc NOT IN
                              (SELECT pc FROM flows WHERE writer = 'interpreted')";
    assert_ne!(site.value::<i64>(from_compiled_code), 0);
    let live =
        "SELECT count(*) FROM residue WHERE in_program AND region = 'anon' AND state = 'live'";
    assert_eq!(site.value::<i64>(live), 0);
    assert!(site.losses().iter().any(|it| it.contains("collector")));
}

#[test]
#[ignore = "slow; the tests above are its short form"]
fn a_script_that_wipes_before_its_end_passes() {
    let site = Site::new();
    site.write(
        "wipes.py",
        "import os\nsecret = bytearray(16)\nos.readv(0, [secret])\nsecret[:] = bytes(16)\n",
    );
    let packages = PACKAGES.map(|it| format!("--package {it}")).join(" ");
    let line = format!(
        "exec {packages} --check releases --secret pw={PASSWORD} --stdin {{{{pw}}}} -- python3 wipes.py"
    );
    site.linger(&Vec::from_iter(line.split(' '))).expect(0);
    let line = line.replace("exec", "exec --env PYTHONMALLOC=mimalloc");
    site.linger(&Vec::from_iter(line.split(' ')))
        .expect(3)
        .says("cannot watch");
}
