//! Tests `linger debug` and `linger dump` with the real gdb, on Debian's kernel.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use linger_support::{Answer, PASSWORD, ROOT, Site, compile, need_host_packages};

const SECRET: &str = "--secret=pw=Zq7vK2xW9pLm4RtY";
const SHOW_SOCKETS_FOLDER: &str =
    "python import os; print(oct(os.stat(os.path.dirname(gdb.connections()[0].details)).st_mode))";
const SOURCE: &str = include_str!("../guest/debugged.c");

/// Gives `debugged.c:LINE` for the line that has this text.
fn line_of(text: &str) -> String {
    let index = SOURCE.lines().position(|it| it.contains(text)).unwrap();
    format!("debugged.c:{}", index + 1)
}

fn run_of_the_program() -> Site {
    let site = Site::new();
    compile("debugged", &site.path("debugged"));
    let exec = [
        "exec",
        SECRET,
        "--stdin",
        "{{pw}}",
        "--check",
        "releases",
        "./debugged",
    ];
    site.linger(&exec)
        .expect(1)
        .says("`linger debug --release ")
        .says("opens gdb at the write");
    site
}

fn id(site: &Site, view: &str, condition: &str) -> String {
    let sql = format!("SELECT min(id) FROM {view} WHERE {condition}");
    site.value::<i64>(&sql).to_string()
}

/// The parts share one run, which takes longer than any of them.
#[test]
fn gdb_opens_at_a_write_at_a_release_and_on_a_core() {
    let site = run_of_the_program();
    gdb_moves_both_ways_from_a_write(&site);
    gdb_follows_a_released_copy_into_the_kernel(&site);
    gdb_opens_the_core_of_the_process(&site);
    a_core_can_be_taken_at_the_time_of_a_release(&site);
    changed_inputs_are_refused(&site);
}

fn gdb_moves_both_ways_from_a_write(site: &Site) {
    let row = id(site, "residue", "writer = 'keep'");
    (site.linger(&["why", &row])).says(&format!("`linger debug {row}` opens gdb"));
    let copy = line_of("the copy");
    site.assert_gdb_says(
        &[&row, SECRET],
        &[
            ("bt", &["keep (size=", "16)", &copy, "main ()"]),
            (
                "tags kept",
                &["8 bytes: bytes 0-7 of `pw`", "8 bytes: clean"],
            ),
            ("monitor tags rip", &["nor a register with tags"]),
            (SHOW_SOCKETS_FOLDER, &["0o40700"]),
            ("stepi", &[]),
            ("tags kept", &["9 bytes: bytes 0-8 of `pw`"]),
            ("reverse-stepi", &["the copy"]),
            ("tags kept", &["8 bytes: bytes 0-7 of `pw`"]),
            // The process has touched neither of these pages.
            ("print banner[1 << 19]", &["66 'B'"]),
            ("print/d untouched[1 << 19]", &["= 0"]),
            ("set var rounds = 9", &["Cannot access memory"]),
            ("thread apply 2 bt", &["pause", "wait_for_ever"]),
            ("break count", &[]),
            ("continue", &["Breakpoint 1, count", "=1)"]),
            ("continue", &["Breakpoint 1, count", "=2)"]),
            ("reverse-continue", &["Breakpoint 1, count", "=1)"]),
            ("delete", &[]),
            ("finish", &["main ()"]),
            ("watch rounds if rounds == 3", &[]),
            ("continue", &["Old value = 2 New value = 3"]),
            ("delete", &[]),
            (&format!("tbreak {}", line_of("the sleep")), &[]),
            ("continue", &["usleep"]),
            ("next", &["after the sleep"]),
            ("reverse-next", &["usleep"]),
            ("rwatch input[15]", &[]),
            (
                "reverse-continue",
                &["read watchpoint", "keep (", "the copy"],
            ),
            ("delete", &[]),
            ("monitor overwrite", &["never overwritten"]),
            ("continue", &["No more reverse-execution history"]),
        ],
    );
}

fn gdb_follows_a_released_copy_into_the_kernel(site: &Site) {
    let release = id(site, "releases", "kind = 'free'");
    site.assert_gdb_says(
        &["--release", &release, SECRET],
        &[
            ("bt", &["free", "give_back", &line_of("free("), "main"]),
            (
                "eval \"monitor tags %#lx 64\", $rdi",
                &["32 bytes: clean", "bytes 0-15 of `pw`"],
            ),
            (
                "monitor parent",
                &[
                    "Stopped before the write of flow",
                    "block[32 + at] = input[at]",
                ],
            ),
            ("monitor parent", &[]),
            (
                "bt",
                &["pipe_read", "do_syscall_64", "main ()", &line_of("read(0")],
            ),
            ("monitor tags rax", &["of `pw`"]),
            ("monitor overwrite", &["wipe ()", "input[at] = 0"]),
            // The agent wrote the input into the pipe.
            ("monitor parent", &[]),
            ("bt", &["pipe_write", "do_syscall_64"]),
            ("monitor child", &[]),
            ("break do_exit", &[]),
            ("continue", &["Breakpoint 1", "do_exit"]),
        ],
    );
}

fn gdb_opens_the_core_of_the_process(site: &Site) {
    let dump = [SECRET, "--at", "exit", "-o", "core", "--process"];
    let commands =
        "-nx -batch -ex 'thread apply all bt' -ex 'print kept' -ex 'print banner[1 << 19]'";
    (site.dump_and_open(
        &[&dump[..], &["debugged", "--code", "code"]].concat(),
        commands,
    ))
    .says("in wait_for_ever")
    .says("in exit")
    .says(&format!("= \"{PASSWORD}\""))
    .says("66 'B'");
    let core = site.path("core").metadata().unwrap();
    assert_eq!(core.mode() & 0o777, 0o600);
    assert!(
        core.blocks() * 512 < core.len() / 2,
        "the core has no holes"
    );
}

fn a_core_can_be_taken_at_the_time_of_a_release(site: &Site) {
    let released: u64 = site.value("SELECT min(guest_ns) FROM releases WHERE kind = 'free'");
    let released = released.to_string();
    let dump = [SECRET, "-o", "early", "--process", "debugged", "--time"];
    site.dump_and_open(
        &[&dump[..], &[&released, "--code", "early-code"]].concat(),
        "-nx -batch -ex 'thread apply all bt'",
    )
    .says("in free");
    for (time, complaint) in [("1", "the nearest time is"), ("999000000000", "ended at")] {
        (site.linger(&[&["dump"], &dump[..], &[time]].concat()))
            .expect(2)
            .says(complaint);
    }
}

fn changed_inputs_are_refused(site: &Site) {
    let row = id(site, "residue", "writer = 'keep'");
    let kept: String =
        site.value("SELECT invocation || fingerprints FROM _runs ORDER BY id LIMIT 1");
    let as_numbers = Vec::from_iter(PASSWORD.bytes().map(|it| it.to_string())).join(",");
    assert!(!kept.contains(PASSWORD) && !kept.contains(&as_numbers));

    (site.linger(&["debug", &row]).expect(2)).says("add --secret pw=VALUE");
    site.write("wrong", PASSWORD.replace('Z', "z"));
    (site
        .linger(&["debug", &row, "--secret-file", "pw=wrong"])
        .expect(2))
    .says("the secret `pw` had another value");
    compile("vault", &site.path("debugged"));
    for command in [
        &["debug", &row, SECRET][..],
        &["dump", "-o", "other", SECRET],
    ] {
        (site.linger(command).expect(2))
            .says("the inputs have changed since the run")
            .says("the guest's file /root/debugged;");
    }
    assert!(!site.path("other").exists());
}

#[test]
#[ignore = "it plays its scenario four times; the test above is the short form"]
fn a_key_born_in_the_guest_is_read_from_swap_and_a_long_move_can_be_interrupted() {
    let site = Site::new();
    compile("swap_out_own_key", &site.path("program"));
    let scenario = "steps = [{ exec = ['./program'] }, { sleep = '60s', timeout = '2m' }]
        guest.swap_mib = 64";
    site.play(scenario, &[]).expect(0);
    let flow = id(&site, "flows", "writer = 'copy_one_byte'");
    let interrupt = "python gdb.post_event(lambda: gdb.execute('interrupt'))";
    site.assert_gdb_says(
        &["--flow", &flow],
        &[
            ("bt", &["copy_one_byte", "main"]),
            ("print key[200]", &["75 'K'"]),
            (
                "tags key",
                &["100 bytes: bytes 0-99 of `key`", "3996 bytes: clean"],
            ),
            ("tags aside", &["1 byte: byte 80 of `key`"]),
            (interrupt, &[]),
            ("continue", &["SIGINT"]),
        ],
    );

    // The run's paths count from its own folder, and the core's from the user's.
    fs::create_dir(site.path("elsewhere")).unwrap();
    let dump = [
        "dump",
        "--store",
        "../linger.db",
        "--at",
        "exit",
        "-o",
        "core",
        "--process",
    ];
    let in_other_folder = |process: &str| {
        let mut command = site.command(&[&dump[..], &[process]].concat());
        Answer::of(command.current_dir(site.path("elsewhere")))
    };
    in_other_folder("absent")
        .expect(2)
        .says("there is no process `absent`")
        .says("program[");
    in_other_folder("program").expect(0);
    let mut gdb = Command::new("gdb");
    gdb.args([
        "-nx",
        "-batch",
        "program",
        "elsewhere/core",
        "-ex",
        "print key[200]",
    ]);
    Answer::of(gdb.current_dir(site.path(""))).says("75 'K'");
}

#[test]
#[ignore = "it plays its scenario three times; the first test is the short form"]
fn a_stripped_32_bit_program_gets_its_symbols_from_a_folder() {
    need_host_packages(&["libc6-dev-i386", "gcc-multilib"]);
    let site = Site::new();
    let build = format!(
        "gcc -m32 -O1 -g -o debugged {ROOT}/tests/guest/debugged.c; mkdir symbols
         objcopy --only-keep-debug debugged symbols/any.debug; strip debugged"
    );
    Answer::of(
        Command::new("sh")
            .args(["-ec", &build])
            .current_dir(site.path("")),
    )
    .expect(0);
    (site.linger(&["exec", SECRET, "--stdin", "{{pw}}", "./debugged"])).expect(1);
    let row = id(&site, "residue", "region = 'data'");
    site.assert_gdb_says(
        &[&row, SECRET, "--debug-dir", "symbols"],
        &[
            ("bt", &["keep (", &line_of("the copy"), "main ()"]),
            ("print $eip", &["<keep+"]),
            ("tags input", &["bytes 0-15 of `pw`"]),
            ("monitor parent", &[]),
            ("bt", &["pipe_read"]),
            ("monitor child", &["the copy"]),
            ("break count", &[]),
            ("continue", &["Breakpoint 1, count", "=1)"]),
            ("break do_exit", &[]),
            ("delete 1", &[]),
            ("continue", &["SIGTRAP"]),
            ("print $rip", &["<do_exit"]),
        ],
    );
    let dump = [
        SECRET,
        "--at",
        "exit",
        "-o",
        "core",
        "--process",
        "debugged",
    ];
    let dump = [&dump[..], &["--code", "code", "--debug-dir", "symbols"]].concat();
    (site.dump_and_open(
        &dump,
        "-nx -batch -ex 'thread apply all bt' -ex 'print kept'",
    ))
    .says("in wait_for_ever")
    .says(&format!("= \"{PASSWORD}\""));
}
