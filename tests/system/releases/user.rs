//! The releases of programs.

use std::process::Command;

use linger_support::{Answer, PASSWORD, ROOT, Site, compile};

use super::{cases, releases};

const PROGRAM: &str = "give_back_in_every_way";
const SOURCE: &str = include_str!("../../guest/give_back_in_every_way.c");

fn with_program(site: Site) -> Site {
    compile(PROGRAM, &site.path("program"));
    site
}

/// Runs the program, and returns its own releases.
fn exec(site: &Site, arguments: &str, status: i32) -> Vec<String> {
    let line = format!("exec --secret pw={PASSWORD} --file /etc/key={{{{pw}}}} {arguments}");
    site.linger(&Vec::from_iter(line.split(' '))).expect(status);
    let last_run = "run = (SELECT name FROM runs ORDER BY seq DESC LIMIT 1)";
    releases(site, &cases(SOURCE), &format!("in_program AND {last_run}"))
}

#[test]
fn each_way_to_give_memory_back_is_one_release_unless_the_program_wipes() {
    let site = with_program(Site::in_both_modes());
    assert_eq!(
        exec(&site, "./program", 1),
        [
            "under_links: free heap 16",
            "freed_and_reused: free heap 16",
            "moved: realloc heap 16",
            "shrunk: realloc heap 16",
            "freed_in_both_processes: free heap 16",
            "freed_in_both_processes: free heap 16",
            "large_block: free heap 16",
            "unmapped: munmap anon 16",
            "unmapped_shared: munmap data 16",
            "unmapped_by_both: munmap data 16",
            "unmapped_in_part: munmap data 16",
            "closed_memfd: munmap data 16",
            "truncated_memfd: munmap data 16",
            "truncated_memfd: munmap data 16",
            "unlinked_posix_shm: munmap data 16",
            "detached_system_v_shm: munmap data 16",
            "remapped: munmap anon 16",
            "mapped_over: munmap anon 16",
            "lowered_break: brk heap 16",
            "not_needed: madvise anon 16",
            "lazily_freed: madvise anon 16",
        ]
    );
    // The child of `unmapped_by_both` has freed nothing.
    let processes = "SELECT count(DISTINCT pid) FROM releases WHERE in_program AND kind = 'munmap'";
    assert_eq!(site.value::<i64>(processes), 1);
    let again = releases(&site, "", "kind = 'pages' AND stack LIKE '%large_block%'");
    assert_eq!(again, [""; 0]);
    let reused =
        "SELECT cleared_ns - guest_ns FROM releases WHERE freed_by LIKE 'mmap < mapped_over%'";
    assert!((1..1_000_000).contains(&site.value::<i64>(reused)));
    assert_eq!(site.losses(), [""; 0]);

    let site = with_program(Site::new());
    assert_eq!(exec(&site, "./program wipe", 0), [""; 0]);
}

#[test]
fn advice_that_only_new_kernels_take_is_a_release_only_there() {
    let site = Site::new();
    compile("give_back_by_new_advice", &site.path("program"));
    let sizes = |kernel: &str| {
        exec(
            &site,
            &format!("--kernel {kernel} --check releases ./program"),
            1,
        );
        site.column::<String>(
            "SELECT concat_ws(' ', freed_by LIKE '%guarded%', secret_bytes) FROM releases
             WHERE kind = 'madvise' AND run = (SELECT name FROM runs ORDER BY seq DESC LIMIT 1) ORDER BY 1",
        )
    };
    assert_eq!(sizes("newest"), ["0 16", "0 16", "1 16"]);
    assert_eq!(sizes("debian"), [""; 0]);
}

#[test]
fn a_free_that_wipes_is_no_release() {
    let site = with_program(Site::new());
    assert_eq!(exec(&site, "--layer heap ./program heap", 0), [""; 0]);
}

#[test]
fn a_server_that_ran_before_the_secret_entered_has_releases() {
    let site = with_program(Site::new());
    site.write(
        "files/bin/server",
        std::fs::read(site.path("program")).unwrap(),
    );
    let scenario = format!(
        "guest.files = 'files'
         secrets.pw = '{PASSWORD}'
         steps = [
           {{ run = 'busybox mkfifo /run/p; /bin/server serve <>/run/p >/dev/null 2>&1 & sleep 1' }},
           {{ run = 'cat >/run/p; sleep 1', stdin = '{{{{pw}}}}' }},
           {{ snapshot = 'served' }},
         ]"
    );
    site.play(&scenario, &[]).expect(0);
    let of_server = "process = 'server' AND NOT in_program AND cleared_ns IS NULL";
    assert_eq!(releases(&site, "serve", of_server), ["serve: free heap 16"]);
    let row = "SELECT freed_by FROM residue WHERE process = 'server' AND region = 'heap'";
    assert!(site.value::<String>(row).starts_with("free < serve < main"));
}

/// What `free_computed_value` frees.
fn computed_value() -> Vec<u8> {
    Vec::from_iter((0..16).map(|at| ((at + 3) * (at + 7) * 1009 % 251) as u8))
}

#[test]
fn a_watched_value_is_released_without_any_taint() {
    let site = Site::new();
    compile("free_computed_value", &site.path("program"));
    let watch = format!("key={}", hex::encode(computed_value()));
    let exec = [
        "exec",
        "--watch",
        &watch,
        "--check",
        "releases",
        "./program",
    ];
    site.linger(&exec).expect(1);
    assert_eq!(
        releases(&site, "main", "secret = 'key'"),
        ["main: free heap 16"]
    );
    // The value has been seen, though no snapshot had it.
    assert_eq!(site.losses(), [""; 0]);
}

#[test]
fn a_value_without_taint_that_an_exit_frees_was_a_process_s_and_not_the_kernel_s() {
    let site = Site::new();
    compile("free_computed_value", &site.path("program"));
    let watch = format!("--watch=key={}", hex::encode(computed_value()));
    site.linger(&["exec", &watch, "./program", "keep"])
        .expect(1);
    let holders = "SELECT DISTINCT owner || ' ' || region FROM releases WHERE kind = 'pages'";
    assert_eq!(site.column::<String>(holders), ["process anon"]);
}

#[test]
fn a_freed_piece_of_a_watched_value_counts_unless_the_root_image_has_it() {
    let exec = |program: &str, piece: &[u8]| {
        let site = Site::new();
        compile(program, &site.path("program"));
        let watch = format!("key={}9f3c71e8a54d02b6c7198e5af46b3d20", hex::encode(piece));
        site.linger(&[
            "exec",
            "--watch",
            &watch,
            "--check",
            "releases",
            "./program",
        ])
    };
    exec("free_computed_value", &computed_value()).expect(1);
    exec("free_common_piece", b" software;\nthe e")
        .expect(0)
        .says("the guest already contained a part of key");
}

#[test]
fn a_free_that_cannot_be_seen_is_a_loss() {
    let site = Site::new();
    let mut gcc = Command::new("gcc");
    gcc.args(["-O1", "-static", "-s", "-o"])
        .arg(site.path("program"));
    Answer::of(gcc.arg(format!("{ROOT}/tests/guest/{PROGRAM}.c"))).expect(0);
    assert_eq!(exec(&site, "./program heap", 1), [""; 0]);
    assert_eq!(
        site.losses(),
        ["release that went to a free with no symbol"]
    );
}

#[test]
fn a_free_on_overlayfs_is_seen_and_one_that_has_left_its_file_is_a_loss() {
    let site = Site::new();
    let mut gcc = Command::new("gcc");
    gcc.args(["-O1", "-Wall", "-Werror", "-static", "-o"])
        .arg(site.path("program"));
    Answer::of(gcc.arg(format!("{ROOT}/tests/guest/move_free.c"))).expect(0);
    let secret = format!("--secret=pw={PASSWORD}");
    let exec = |command: &[&str]| {
        let options = ["exec", &secret, "--stdin={{pw}}", "--check=releases"];
        site.linger(&[&options, command].concat())
    };
    let on_overlay = |argument: &str| {
        let script = format!(
            "mkdir lower upper work merged; cp program lower; chmod +x lower/program
             mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none merged
             merged/program {argument}"
        );
        exec(&["--copy=program:/root/program", "--", "sh", "-ec", &script])
    };
    on_overlay("leave").expect(1).says("free");
    on_overlay("wipe").expect(0);
    assert_eq!(site.losses(), [""; 0]);

    exec(&["--", "./program", "move"]).expect(3);
    let loss = "release that went to a free that was not watched";
    assert_eq!(site.losses(), [loss]);
}

#[test]
fn releases_past_the_limit_are_a_loss() {
    let site = Site::new();
    compile("free_many_pieces", &site.path("program"));
    let secret = format!("pw={PASSWORD}");
    let exec = [
        "exec",
        "--secret",
        &secret,
        "--stdin",
        "{{pw}}",
        "./program",
    ];
    site.linger(&exec).expect(0);
    let losses = site.losses();
    assert!(
        losses.contains(&"release that came past the limit".to_owned()),
        "{losses:?}"
    );
}
