//! Tests the secrets that are born in unmodified programs and in the kernel.

use std::process::Command;

use linger_support::{Answer, ROOT, Site, compile, need_host_packages};

fn with_program(site: Site) -> Site {
    compile("generate_key", &site.path("generate_key"));
    site
}

fn exec(site: &Site, from: &str, what: &str) -> Answer {
    site.linger(&["exec", "--secret-from", from, "./generate_key", what])
}

#[test]
fn a_key_from_getrandom_fails_until_it_is_wiped() {
    let (site, from) = (
        with_program(Site::in_both_modes()),
        "key=getrandom:return:arg1:arg2",
    );
    exec(&site, from, "leak").expect(1).says("keep_copy");
    assert_eq!(
        site.bytes("snapshot = 'exit' AND region = 'data' AND tracked AND readable"),
        32
    );
    exec(&with_program(Site::new()), from, "wipe").expect(0);
}

#[test]
fn a_copy_from_before_the_call_is_found_by_search() {
    exec(&with_program(Site::new()), "key=use:call:arg1:arg2", "leak")
        .expect(1)
        .says("found by search");
}

#[test]
fn a_function_in_code_that_mprotect_makes_executable_is_seen() {
    let site = Site::new();
    compile("protect_code", &site.path("program"));
    let mut gcc = Command::new("gcc");
    gcc.args(["-O1", "-Wall", "-Werror", "-DLIBRARY", "-shared", "-fPIC"])
        .args(["-Wl,-e,make_key", "-o"])
        .arg(site.path("library"));
    Answer::of(gcc.arg(format!("{ROOT}/tests/guest/protect_code.c"))).expect(0);
    let options = "--secret-from key=make_key:return:arg1:16 --copy library:/library";
    let line = format!("exec {options} ./program /library");
    site.linger(&Vec::from_iter(line.split(' '))).expect(1);
    assert_eq!(site.bytes("snapshot = 'exit' AND region = 'data'"), 16);
}

#[test]
fn a_caller_and_a_length_choose_among_the_calls_in_a_process_and_in_the_kernel() {
    let site = with_program(Site::new());
    site.write(
        "scenario.toml",
        r#"
        steps = [{ exec = ["./generate_key", "nonce"], check = false }, { run = "dd count=1 </proc/sys/kernel/random/uuid" }, { snapshot = "end" }]
        [secrets]
        nonce = { from = "getrandom:return:arg1:arg2", process = "generate_key", only_length = 12 }
        uuid = { from = "get_random_bytes:return:arg1:arg2", caller = "proc_do_uuid" }
        "#,
    );
    site.linger(&["run", "scenario.toml"]).expect(0);
    let secrets: Vec<String> =
        site.column("SELECT DISTINCT secret || ' ' || total_bytes FROM exposure ORDER BY 1");
    assert_eq!(secrets, ["nonce 12", "uuid 16"]);
    assert_eq!(
        site.bytes("snapshot = 'exit' AND secret = 'nonce' AND in_program AND readable"),
        12
    );
    assert!(site.bytes("snapshot = 'end' AND secret = 'uuid' AND tracked") > 0);
}

#[test]
#[ignore = "compiles a Go program"]
fn a_slice_is_followed_when_a_stripped_go_program_moves_its_stack() {
    if Command::new("go").arg("version").output().is_err() {
        need_host_packages(&["golang-go"]);
    }
    let (site, mut go) = (Site::new(), Command::new("go"));
    go.args(["build", "-ldflags=-s -w", "-o"])
        .arg(site.path("generate_key"));
    Answer::of(go.arg(format!("{ROOT}/tests/guest/generate_key.go"))).expect(0);
    exec(&site, "key=fill:return:arg1:arg2", "")
        .expect(1)
        .says("bytes 0-31 of `key`");
    assert!(site.bytes("snapshot = 'exit' AND region = 'data' AND tracked AND readable") >= 32);
}
