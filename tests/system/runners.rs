//! `linger exec` under Cargo and CTest, set up as docs/exec.md says.

use std::process::Command;

use linger_support::{Answer, PASSWORD, Site, compile, need_host_packages};

const LINGER: &str = env!("CARGO_BIN_EXE_linger");

fn run(site: &Site, program: &str, arguments: &str) -> Answer {
    let mut command = Command::new(program);
    command
        .args(arguments.split(' '))
        .current_dir(site.path(""));
    Answer::of(command.env_remove("CARGO_TARGET_DIR"))
}

#[test]
fn as_a_cargo_runner() {
    let site = Site::new();
    let client = concat!(env!("CARGO_MANIFEST_DIR"), "/client");
    let manifest = format!(
        "[package]\nname = 'keys'\nedition = '2021'\n[dependencies]\nlinger-client.path = '{client}'\n[workspace]"
    );
    site.write("Cargo.toml", manifest);
    site.write(
        ".cargo/config.toml",
        format!("target.x86_64-unknown-linux-gnu.runner = ['{LINGER}', 'exec', '--']"),
    );
    site.write(
        "src/lib.rs",
        "#[cfg(test)] fn key() -> &'static mut [u8] {
             let key = Vec::from_iter((0..32u8).map(|at| at.wrapping_mul(at) ^ 0xa5)).leak();
             linger_client::taint(key, \"key\");
             key
         }
         #[test] fn wipes() { key().fill(0) }
         #[test] fn keeps() { key(); }",
    );
    run(&site, "cargo", "test --lib --offline wipes")
        .expect(0)
        .says("test wipes ... ok");
    run(&site, "cargo", "test --lib --offline keeps")
        .expect(1)
        .says("--> src/lib.rs:3");
}

#[test]
fn from_ctest() {
    need_host_packages(&["cmake"]);
    let site = Site::new();
    compile("vault", &site.path("vault"));
    let test = |then| {
        format!(
            "add_test(NAME {then} COMMAND {LINGER} exec --secret pw={PASSWORD} --stdin \"{{{{pw}}}}\\n\"
                 -- ${{CMAKE_SOURCE_DIR}}/vault input {then})\n"
        )
    };
    let start = "cmake_minimum_required(VERSION 3.16)\nproject(vault NONE)\nenable_testing()\n";
    site.write(
        "CMakeLists.txt",
        [start, &test("wipe"), &test("keep")].concat(),
    );
    run(&site, "cmake", "-B build").expect(0);
    let answer = run(&site, "ctest", "--test-dir build -j2 --output-on-failure");
    answer
        .expect(8)
        .says("1 tests failed out of 2")
        .says("keep (Failed)")
        .says("vault.c:");
}
