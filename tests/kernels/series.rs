//! Secure deallocation works, each part of it is needed, and it harms nothing.

use std::fs;

use linger_support::{PASSWORD, Site, compile, secure_kernel};

/// Built-in scenarios that are about more than the kernel, and have tests of their own.
const TESTED_APART: [&str; 10] = [
    "hibernation",
    "jvm-tls",
    "kefence",
    "nginx-tls",
    "postgresql",
    "server-layers",
    "shreds",
    "sleeping-laptop",
    "sshd-login",
    "stamps",
];

/// Each part of the series, a scenario that fails without it, and a row that is then left.
const PARTS: [(&str, &str, &str); 14] = [
    (
        "pages",
        "tmpfs",
        "owner = 'free' AND path = '/dev/shm/secret'",
    ),
    ("boot", "warm-reboot", "owner = 'free' AND process = 'hold'"),
    (
        "slab",
        "message-queue",
        "region LIKE 'slab:%' AND stack LIKE '%load_msg%'",
    ),
    (
        "packets",
        "unix-socket",
        "region LIKE 'slab:%' AND stack LIKE '%unix_stream_sendmsg%'",
    ),
    ("tty", "serial-login", "region = 'tty'"),
    ("input", "keyboard", "stack LIKE '%evdev%'"),
    ("random", "random-seed", "detail LIKE 'input_pool+%'"),
    ("pipes", "pipe", "region = 'pipe'"),
    ("user_stacks", "dead-stack", "region = 'stack'"),
    ("kernel_stacks", "sigkill", "region = 'kernel-stack'"),
    ("registers", "sigkill", "region = 'slab:task_struct'"),
    ("socket_frags", "tcp", "region = 'socket'"),
    ("ne2000", "udp", "place = 'nic'"),
    ("swap", "swap", "region = 'swap'"),
];

#[test]
fn on_secure_the_built_in_scenarios_leave_nothing() {
    let mut suite = linger_scenario_format::built_in_names();
    suite.retain(|&name| !TESTED_APART.contains(&name) && name != "emacs-su");
    let site = assert_nothing_is_left_on_secure(&suite);
    assert!(site.bytes("source_line LIKE 'drivers/tty/n_tty.c:%'") > 0);
}

#[test]
#[ignore = "slow; the test above is its short form"]
fn on_secure_emacs_leaves_nothing() {
    assert_nothing_is_left_on_secure(&["emacs-su"]);
}

fn assert_nothing_is_left_on_secure(suite: &[&str]) -> Site {
    let site = Site::new();
    site.linger(
        &[
            &["check", "--kernel", secure_kernel(), "--jobs", "2"],
            suite,
        ]
        .concat(),
    )
    .expect(0);
    let scenarios = suite.len() as i64;
    let judged =
        "SELECT count(DISTINCT run) FROM checks WHERE expect = 'none' AND verdict = 'pass'";
    assert_eq!(site.value::<i64>(judged), scenarios);
    // Hashing a password makes the flow log sample its writers.
    let losses = site.losses();
    assert!(
        losses
            .iter()
            .all(|it| it.contains("derived bytes were sampled")),
        "{losses:?}"
    );
    site
}

#[test]
#[ignore = "slow; the kernel paths of tests/system, on Debian's kernel, are its short form"]
fn without_any_one_part_a_check_fails() {
    let patches = linger_guest_images::series();
    for (patch, (part, ..)) in patches[1..].iter().zip(PARTS) {
        let text = String::from_utf8_lossy(&patch.text);
        assert!(text.contains(&format!("+PART_SWITCH({part},")), "{part}");
    }
    assert_eq!(patches.len(), 1 + PARTS.len());

    let site = Site::new();
    let unnoticed = PARTS.into_iter().filter(|(part, scenario, row)| {
        let off = format!("secure_dealloc.{part}=0");
        let arguments = [
            "check",
            scenario,
            "--kernel",
            secure_kernel(),
            "--append",
            &off,
            "--name",
            part,
        ];
        let failing = "id IN (SELECT residue_id FROM check_rows JOIN checks USING (run, seq)
                       WHERE verdict = 'fail')";
        site.linger(&arguments).status != 1
            || site.bytes(&format!("run = '{part}' AND {failing} AND {row}")) == 0
    });
    assert_eq!(Vec::from_iter(unnoticed.map(|(part, ..)| part)), [""; 0]);
}

#[test]
fn a_misspelt_setting_gives_no_verdict() {
    for (setting, refusal) in [
        ("secure_dealloc.pipe=0", "has no setting pipe; it has boot"),
        ("kefence.algin=lower", "has no setting algin; it has align"),
        ("kefence.align=lowr", "`lowr' invalid for parameter"),
    ] {
        let arguments = [
            "run",
            "pipe",
            "--kernel",
            secure_kernel(),
            "--append",
            setting,
        ];
        Site::new().linger(&arguments).expect(3).says(refusal);
    }
}

#[test]
fn a_freed_page_lasts_until_near_the_deadline_and_no_longer() {
    // There are so many pages that the shell cannot reuse them all.
    let leave = "{ run = \"perl -ne '$_ = pack(q(a4096), $_) x 500'\", stdin = '{{pw}}' }";
    let scenario = format!(
        "steps = [
           {leave}, {{ sleep = '3500ms' }}, {{ snapshot = 'before 5 s' }},
           {{ sleep = '1500ms' }}, {{ snapshot = 'at 5 s' }},
           {{ run = 'echo 1000 >/proc/sys/vm/secure_dealloc_deadline_ms' }},
           {leave}, {{ sleep = '600ms' }}, {{ snapshot = 'before 1 s' }},
           {{ sleep = '400ms' }}, {{ snapshot = 'at 1 s' }},
         ]
         secrets.pw = '{PASSWORD}'"
    );
    let site = Site::new();
    site.play(&scenario, &["--kernel", secure_kernel()])
        .expect(0);
    for deadline in ["5 s", "1 s"] {
        let before = format!("snapshot = 'before {deadline}' AND owner = 'free' AND readable");
        assert!(site.bytes(&before) > 400 * 16, "{deadline}");
        assert_eq!(site.bytes(&format!("snapshot = 'at {deadline}'")), 0);
    }
}

#[test]
fn the_pages_of_files_that_are_on_no_disk_are_zeroed() {
    let site = Site::new();
    let scenario = include_str!("files-in-ram.toml");
    site.play(scenario, &["--kernel", secure_kernel()])
        .expect(0);
    for secret in ["in_ramfs", "on_loop"] {
        let held = format!("snapshot = 'held' AND secret = '{secret}' AND readable");
        assert!(site.bytes(&held) >= 200 * 16, "{secret}");
    }
    assert_eq!(site.bytes("snapshot = 'after'"), 0);
}

/// Runs each command, with `program` from `tests/guest` at hand, and expects its text and status 0.
fn run_in_guest(program: &str, commands: &[(&str, &str)], options: &[&str]) {
    let site = Site::new();
    compile(program, &site.path("files/usr/bin").join(program));
    let steps = commands.iter().map(|(arguments, text)| {
        format!("{{ run = '{program} {arguments}', expect = '{text}', timeout = '5m' }},\n")
    });
    let scenario = format!(
        "steps = [{} {{ run = 'cat >/dev/null', stdin = '{{{{pw}}}}' }}, {{ snapshot = 'end' }}]
         guest.files = 'files'
         secrets.pw = '{PASSWORD}'",
        String::from_iter(steps)
    );
    let options = [&["--kernel", secure_kernel()], options].concat();
    site.play(&scenario, &options).expect(0);
}

#[test]
fn no_wipe_reaches_live_data() {
    run_in_guest("wipe_races", &[("", "fault_within_send: passed")], &[]);
}

#[test]
fn a_stack_is_wiped_only_by_its_programs_choice_or_the_machines() {
    let by_default = [("", "wiped"), ("off carve fork exec", "kept")];
    run_in_guest("stack_choice", &by_default, &[]);
    let by_choice = [("carve", "kept"), ("on fork", "wiped"), ("on exec", "kept")];
    let options = ["--append", "secure_dealloc.stacks_by_default=0"];
    run_in_guest("stack_choice", &by_choice, &options);
}

pub fn stress(options: &[&str]) {
    let site = Site::new();
    site.write("stress.toml", include_str!("stress.toml"));
    fs::create_dir_all(site.path("files/usr/bin")).unwrap();
    compile("stress_kernel", &site.path("files/usr/bin/stress_kernel"));
    site.linger(&[&["check", "stress.toml"], options].concat())
        .expect(0);
}

#[test]
fn the_series_is_harmless_under_stress() {
    stress(&["--kernel", secure_kernel()]);
}
