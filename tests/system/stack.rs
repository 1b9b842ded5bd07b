//! Tests the GCC plugin that zeroes stack frames, natively with the host's GCC.

use std::fs::File;
use std::process::Command;

use linger_guest_images::layers::stack;
use linger_support::{Answer, PASSWORD, Site, ask};

const SOURCE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/guest/leave_in_every_frame.c"
);
const CASES: usize = 62;

fn plugin() -> String {
    let cache = linger_support::cache(&[]);
    format!(
        "-fplugin={}",
        stack::plugin_for_host(&cache, ask).unwrap().display()
    )
}

fn compile(site: &Site, flags: &str, plugin: Option<&str>) -> Answer {
    let mut gcc = Command::new("gcc");
    gcc.args(["-Wall", "-Wextra", "-Werror", "-fchecking", SOURCE])
        .args(plugin);
    Answer::of(
        gcc.args(flags.split(' '))
            .arg("-o")
            .arg(site.path("frames")),
    )
}

/// Compiles and runs the program, and returns the names of the cases that leave no residue.
fn clean(site: &Site, flags: &str, plugin: Option<&str>) -> Vec<String> {
    compile(site, flags, plugin).expect(0);
    site.write("secret", PASSWORD);
    let mut program = Command::new(site.path("frames"));
    let lines = Answer::of(program.stdin(File::open(site.path("secret")).unwrap()))
        .expect(0)
        .stdout;
    assert_eq!(lines.lines().count(), CASES);
    lines
        .lines()
        .filter_map(|it| Some(it.strip_prefix("clean ")?.to_owned()))
        .collect()
}

#[test]
fn every_kind_of_frame_is_zeroed_under_every_kind_of_flag() {
    let (site, plugin) = (Site::new(), plugin());
    assert_eq!(clean(&site, "-O2", None), [""; 0]);
    for flags in [
        "-O0",
        "-O2 -g",
        "-Os -mavx2 -flto",
        "-O2 -masm=intel -mno-red-zone -maccumulate-outgoing-args",
        "-O2 -mgeneral-regs-only -fstack-protector-all -fno-omit-frame-pointer",
    ] {
        assert_eq!(clean(&site, flags, Some(&plugin)).len(), CASES, "{flags}");
    }
}

#[test]
fn only_marked_functions_are_zeroed_on_request() {
    let (site, plugin) = (Site::new(), plugin());
    assert_eq!(
        clean(&site, "-O2 -fplugin-arg-zero_stack-marked", Some(&plugin)),
        ["marked"]
    );
    for (flags, refusal) in [
        ("-fplugin-arg-zero_stack-market", "the only option"),
        ("-fsplit-stack", "needs"),
    ] {
        compile(&site, flags, Some(&plugin)).expect(1).says(refusal);
    }
}

#[test]
fn a_link_that_would_generate_code_without_the_plugin_fails() {
    let (site, plugin) = (Site::new(), plugin());
    compile(&site, "-O2 -flto -c", Some(&plugin)).expect(0);
    let link = |plugin: Option<&str>| {
        let mut gcc = Command::new("gcc");
        Answer::of(gcc.args(plugin).arg("frames").current_dir(site.path("")))
    };
    link(Some(&plugin)).expect(0);
    link(None).expect(1).says("link with the plugin");
}

#[test]
fn exec_refuses_a_layer_that_could_have_no_effect() {
    for (layer, cure) in [("stack", "zero_stack.so"), ("shreds", "shred-cc")] {
        let line = format!("exec --secret pw=abcdefgh --layer {layer} /bin/true");
        let answer = Site::new().linger(&Vec::from_iter(line.split(' ')));
        answer.expect(2).says("compiles nothing").says(cure);
    }
}
