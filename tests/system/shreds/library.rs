//! Tests the shreds library in a guest, because the host may lack protection keys.

use linger_support::{Answer, PASSWORD, Site, secure_kernel};

use super::{ROOT, shred_cc};

const ABORTED: u8 = 134;

fn compile(site: &Site, flags: &str, name: &str) {
    site.write(name, "");
    let mut build = shred_cc(&format!("{flags} cases.c other_unit.c -lm"));
    build.arg(format!("-I{ROOT}/client"));
    Answer::of(build.arg("-o").arg(site.path(name))).expect(0);
}

/// Each step is a command, its exit status, and words that it must print.
fn play(site: &Site, steps: &[(String, u8, &str)], options: &[&str]) {
    let steps = String::from_iter(steps.iter().map(|(command, status, words)| {
        format!("{{ run = '{command}; s=$?; echo ended; exit $s', status = {status}, expect = '{words}' }},\n")
    }));
    let scenario = format!(
        "steps = [{steps} {{ run = 'cat >/dev/null', stdin = '{{{{pw}}}}' }}, {{ snapshot = 'end' }}]
         guest.files = 'files'
         secrets.pw = '{PASSWORD}'"
    );
    site.play(&scenario, options).expect(0);
}

#[test]
fn uses_work_and_misuses_end_the_process_with_the_reason() {
    let (site, mut steps) = (Site::new(), Vec::new());
    for (name, flags) in [
        ("simple", "-O0"),
        ("fast", "-O2 -g -mavx2 -fstack-protector-all"),
    ] {
        compile(&site, flags, &format!("files/usr/bin/{name}"));
        let cases = [
            ("more_pools_than_keys", 0, "ended"),
            ("child_starts_afresh", 0, "ended"),
            ("keeps_the_callers_state", 0, "ended"),
            ("past_the_limit", 0, "ended"),
            ("good_call", 0, "ended"),
            ("stray_call", ABORTED, "names no fitting function"),
            ("stray_return", ABORTED, "was overwritten"),
            ("nested", ABORTED, "inside a shred"),
            ("free_twice", ABORTED, "no block in use"),
            ("allocate_outside", ABORTED, "outside a shred"),
            ("call_unrecorded", ABORTED, "has not recorded"),
        ];
        steps.extend(cases.map(|(case, status, words)| (format!("{name} {case}"), status, words)));
    }
    play(&site, &steps, &[]);
}

#[test]
fn without_protection_keys_it_says_so() {
    let site = Site::new();
    compile(&site, "-O0", "files/usr/bin/cases");
    let step = ("cases good_call".into(), ABORTED, "no protection key");
    play(&site, &[step], &["--append", "nopku"]);
}

/// Without our patch, Linux shows a shred's registers to a tracer that runs as root.
#[test]
fn secure_keeps_tracers_from_a_shreds_registers() {
    let site = Site::new();
    compile(&site, "-O0", "files/usr/bin/cases");
    let mut build = shred_cc("-O1 ../../../scenarios/shreds/root/ways.c -o");
    Answer::of(build.arg(site.path("files/usr/bin/ways"))).expect(0);
    let trace = "echo KEY=of-no-worth >key && ways tracer-regs";
    let on_debian = [
        (trace.into(), 0, ": read"),
        ("cases traced".into(), 0, "ended"),
    ];
    play(&site, &on_debian, &[]);
    let on_secure = [
        (trace.into(), 0, ": refused"),
        ("cases traced".into(), 1, "being traced"),
    ];
    play(&site, &on_secure, &["--kernel", secure_kernel()]);
}

#[test]
fn a_secret_is_only_ever_in_the_pool_or_in_a_running_shreds_registers() {
    let site = Site::in_both_modes();
    compile(&site, "-O2", "cases");
    let secret = format!("pw={PASSWORD}");
    let line = [
        "exec",
        "--secret",
        &secret,
        "--stdin",
        "{{pw}}",
        "--allow",
        "region = 's-pool'",
    ];
    site.linger(
        &[
            &line[..],
            &["--check", "outside", "--", "./cases", "secret"],
        ]
        .concat(),
    )
    .expect(0);
    let in_pool = |snapshot| {
        site.bytes(&format!(
            "snapshot = '{snapshot}' AND region = 's-pool' AND readable"
        ))
    };
    // Before the exit the program zeroes the heap block, but not the array on the private stack.
    assert_eq!(
        ["inside", "outside", "keyless", "exit", "after"].map(in_pool),
        [32, 32, 32, 16, 0]
    );
    let registers = |snapshot| -> Vec<String> {
        site.column(&format!("SELECT DISTINCT region FROM residue WHERE snapshot = '{snapshot}' AND place = 'register'"))
    };
    let inside = registers("inside");
    assert!(
        ["r11", "ymm9"]
            .iter()
            .all(|it| inside.contains(&it.to_string())),
        "{inside:?}"
    );
    assert_eq!(registers("outside"), [""; 0]);
}
