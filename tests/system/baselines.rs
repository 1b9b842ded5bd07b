//! Tests baselines, JUnit and SARIF on real programs. `queries/tests/baselines.rs` has the rules' details.

use std::fs;
use std::process::Command;

use linger_support::{Answer, PASSWORD, ROOT, Site, need_host_packages};
use serde_json::Value;

fn build(site: &Site, flags: &str) {
    site.write(
        "vault.c",
        fs::read(format!("{ROOT}/tests/guest/baseline.c")).unwrap(),
    );
    let mut gcc = Command::new("gcc");
    gcc.args([
        "-Wall",
        "-Werror",
        "-Wl,-z,now,--build-id",
        "vault.c",
        "-o",
        "vault",
    ]);
    gcc.arg(format!("-I{ROOT}/tests/guest"))
        .args(flags.split(' '));
    Answer::of(gcc.current_dir(site.path(""))).expect(0);
}

fn exec(site: &Site, line: &str) -> Answer {
    let line =
        format!("exec --secret pw={PASSWORD} --stdin {{{{pw}}}} --baseline accepted.toml {line}");
    site.linger(&Vec::from_iter(line.split(' ')))
}

fn read(site: &Site, name: &str) -> String {
    let text = fs::read_to_string(site.path(name)).unwrap();
    assert!(!text.contains(&PASSWORD[..6]), "{text}");
    text
}

/// Validates the file against the standard's schema, and returns its only run.
fn sarif(site: &Site) -> Value {
    need_host_packages(&["python3-jsonschema"]);
    let schema = format!("{ROOT}/tests/system/sarif/sarif-schema-2.1.0.json");
    let validate = |name: &str| {
        let mut python = Command::new("/usr/bin/python3");
        Answer::of(
            python
                .args(["-m", "jsonschema", "-i"])
                .arg(site.path(name))
                .arg(&schema),
        )
    };
    validate("out.sarif").expect(0);
    let text = read(site, "out.sarif");
    site.write(
        "spoilt.sarif",
        text.replace("executionSuccessful", "success"),
    );
    validate("spoilt.sarif").expect(1);
    serde_json::from_str::<Value>(&text).unwrap()["runs"][0].take()
}

#[test]
fn a_leak_stays_accepted_after_a_rebuild_and_a_new_caller_of_its_helper_fails() {
    let site = Site::new();
    build(&site, "-g -O1");
    (exec(&site, "--name old --update-baseline ./vault session").expect(0)).says("1 added");
    let text = read(&site, "accepted.toml");
    assert!(
        text.contains(r#"written_by = "duplicate < open_session < main""#),
        "{text}"
    );
    site.write(
        "accepted.toml",
        text.replace(r#"reason = """#, r#"reason = "until logout""#),
    );

    build(&site, "-g -O2 -DMOVED");
    let line = "--name new --seed 9 --junit out.xml --sarif out.sarif ./vault session audit";
    (exec(&site, line).expect(1))
        .says("1 new, 0 grown, 1 accepted")
        .says("duplicate < audit < main");
    (site
        .linger(&["diff", "--by-identity", "old", "new"])
        .expect(1))
    .says("new has 2 new or grown findings");
    let xml = read(&site, "out.xml");
    assert!(
        xml.contains(r#"name="the program leaves no secret at `exit`" classname="vault on "#),
        "{xml}"
    );
    assert!(
        xml.contains("<failure ") && xml.contains("duplicate &lt; audit"),
        "{xml}"
    );

    let run = sarif(&site);
    let [new, accepted] = &run["results"].as_array().unwrap()[..] else {
        panic!("{run:#}");
    };
    assert_eq!([&new["baselineState"], &new["level"]], ["new", "error"]);
    assert_eq!(accepted["suppressions"][0]["justification"], "until logout");
    let place = &new["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "vault.c");
    assert!(place["region"]["startLine"].as_u64() > Some(500));
    let steps = new["codeFlows"][0]["threadFlows"][0]["locations"]
        .as_array()
        .unwrap();
    let says = |step: &Value, words| {
        step["location"]["message"]["text"]
            .as_str()
            .unwrap()
            .contains(words)
    };
    assert!(
        says(&steps[0], "the device agent") && says(steps.last().unwrap(), "duplicate < audit")
    );
    assert!(steps.iter().any(|it| says(it, "pipe_read")), "{new:#}");

    let output = |tool: &str, option: &str| {
        Answer::of(Command::new(tool).arg(option).arg(site.path("vault"))).stdout
    };
    let of_program = |column: &str| -> String {
        site.value(&format!(
            "SELECT {column} FROM binaries WHERE run = 'new' AND path LIKE '%/vault'"
        ))
    };
    assert_eq!(output("sha256sum", "-b")[..64], of_program("sha256"));
    assert!(output("readelf", "-n").contains(&format!("Build ID: {}\n", of_program("build_id"))));
    assert!(run["artifacts"].to_string().contains(&of_program("sha256")));
    let paths = site
        .column::<String>("SELECT path FROM binaries WHERE run = 'new'")
        .join(" ");
    assert!(paths.contains("/libc.so.6"), "{paths}");
}

#[test]
fn a_stripped_program_is_known_by_its_code() {
    let site = Site::new();
    build(&site, "-s -O2");
    exec(&site, "--update-baseline ./vault session").expect(0);
    build(&site, "-s -O2 -DMOVED");
    exec(&site, "--seed 3 ./vault session").expect(0);
    (exec(&site, "./vault audit").expect(1))
        .says("1 new, 0 grown")
        .says("no longer needed");
}

#[test]
fn a_register_is_known_by_the_code_that_loaded_it_even_if_the_kernel_restored_it() {
    let site = Site::new();
    build(&site, "-g -O2");
    exec(&site, "--update-baseline ./vault hold-session call").expect(0);
    let text = read(&site, "accepted.toml");
    assert!(text.contains("session_word < hold < main"), "{text}");
    exec(&site, "./vault hold-session").expect(0);
    (exec(&site, "./vault hold-audit call").expect(1)).says("audit_word < hold");
}

#[test]
fn releases_and_strict_findings_are_accepted_until_they_grow() {
    let site = Site::new();
    build(&site, "-g -O1");
    (exec(&site, "--strict --update-baseline ./vault borrow hide").expect(0)).says("2 added");
    build(&site, "-g -O1 -DMOVED");
    exec(
        &site,
        "--strict --seed 5 --sarif out.sarif ./vault borrow hide hide",
    )
    .expect(1)
    .says("grown: data that depends on `pw`")
    .says("found only 1 finding that the baseline accepts");
    let results = sarif(&site)["results"].to_string();
    assert!(
        results.contains("secret-dependent-data") && results.contains("freed by borrow < main")
    );
}

#[test]
fn a_run_without_a_verdict_neither_passes_nor_updates() {
    let site = Site::new();
    build(&site, "-g -O1");
    let line = "--update-baseline --junit out.xml --sarif out.sarif ./vault session fail";
    exec(&site, line).expect(3).says("was not updated");
    assert!(!site.path("accepted.toml").exists());
    assert!(read(&site, "out.xml").contains("<error "));
    assert_eq!(sarif(&site)["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn shards_share_a_baseline_and_the_cpu_is_recorded() {
    let site = Site::new();
    let scenario = format!(
        "steps = [{{ run = 'cat >/dev/shm/key; grep ^flags /proc/cpuinfo', stdin = '{{{{pw}}}}' }}, {{ snapshot = 'end' }}]
        secrets.pw = '{PASSWORD}'
        checks = [{{ name = 'no file has it', at = 'end', expect = 'none', where = \"owner = 'file'\" }}]"
    );
    site.write("suite/a.toml", &scenario);
    site.write("suite/b.toml", &scenario);
    let check = |line: &str| {
        let line = format!("check suite --baseline suite/accepted.toml {line}");
        site.linger(&Vec::from_iter(line.split(' ')))
    };
    check("--update-baseline --shard 2/2").expect(0);
    let first = read(&site, "suite/accepted.toml");
    check("--seed 4 --junit out.xml --sarif out.sarif")
        .expect(1)
        .says("fail: no file has it")
        .says("pass: no file has it");
    assert!(read(&site, "out.xml").contains(r#"name="no file has it" classname="a on "#));
    assert_eq!(sarif(&site)["results"].as_array().unwrap().len(), 2);
    check("--update-baseline --shard 1/2")
        .expect(0)
        .says("has 2 entries");
    assert!(read(&site, "suite/accepted.toml").ends_with(&first[first.find("[[").unwrap()..]));

    let flags: String = site.value("SELECT output FROM steps WHERE seq = 1 LIMIT 1");
    let recorded =
        site.column::<String>("SELECT value FROM runs, json_each(cpu_features) WHERE seq = 1");
    assert!(recorded.iter().any(|it| it == "avx2"));
    assert_eq!(flags.split_once(": ").unwrap().1.trim(), recorded.join(" "));
}
