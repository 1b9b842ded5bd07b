//! The states and releases of blocks in each allocator, and call stacks through each C library.

use std::process::Command;

use linger_build_cache::{Apt, Key, Suite};
use linger_support::{Answer, PASSWORD, ROOT, Site, cache, need_host_packages};

const SOURCE: &str = include_str!("../guest/leave_blocks.c");
const POOL: &str = "pools = { allocate = 'pool_take(_, size)', free = 'pool_give_back(block)' }";

/// Compiles `leave_blocks.c`. `line` is the compiler and its options.
fn build(site: &Site, name: &str, line: &str) {
    let mut words = line.split(' ');
    let mut compiler = Command::new(words.next().unwrap());
    compiler
        .args(["-O1", "-g", "-Wall", "-Werror", "-fno-builtin", "-o"])
        .arg(site.path(name));
    Answer::of(
        compiler
            .arg(format!("{ROOT}/tests/guest/leave_blocks.c"))
            .args(words),
    )
    .expect(0);
}

fn step(name: &str) -> String {
    format!(
        "{{ exec = ['./{name}'], stdin = '{{{{pw}}}}', prefix = '{name}-', check = 'releases' }},\n"
    )
}

fn play(site: &Site, steps: &str, more: &str) -> Answer {
    site.play(
        &format!("steps = [{steps}]\nsecrets.pw = '{PASSWORD}'\n{more}"),
        &[],
    )
}

/// The region and state of the copy that a function of the program made.
fn copy_by(site: &Site, program: &str, function: &str) -> Vec<String> {
    site.column(&format!(
        "SELECT DISTINCT region || ' ' || state FROM residue WHERE snapshot = '{program}-exit' AND in_program
         AND secret_bytes = 16 AND region IN ('heap', 'anon') AND stack LIKE '%{function} < %main%'"
    ))
}

fn freers(site: &Site, process: &str) -> Vec<String> {
    site.column(&format!(
        "SELECT freer FROM releases WHERE process = '{process}' AND kind IN ('free', 'realloc')"
    ))
}

#[track_caller]
fn assert_understood(site: &Site, program: &str) {
    // Only the free ones among APR's buckets are known, and the others are in a plain mapping.
    let kept = if program == "buckets" {
        "anon live"
    } else {
        "heap live"
    };
    assert_eq!(copy_by(site, program, "keep"), [kept], "{program}");
    assert_eq!(copy_by(site, program, "drop"), ["heap freed"], "{program}");
    assert_eq!(freers(site, program), ["drop"], "{program}");
    let line = SOURCE
        .lines()
        .position(|it| it.contains("strcpy("))
        .unwrap()
        + 1;
    let lines: Vec<String> = site.column(&format!(
        "SELECT DISTINCT m.function || ':' || m.line FROM residue r JOIN frames m ON m.flow_id = r.flow_id
         WHERE snapshot = '{program}-exit' AND in_program AND region = 'heap' AND secret_bytes = 16 AND m.function = 'copy'"
    ));
    assert_eq!(lines, [format!("copy:{line}")], "{program}");
}

#[test]
fn each_allocator_has_its_freed_blocks_releases_and_lines() {
    need_host_packages(&[
        "musl-tools",
        "libc6-dev-i386",
        "gcc-multilib",
        "libjemalloc-dev",
        "libmimalloc-dev",
        "libapr1-dev",
        "libaprutil1-dev",
    ]);
    let programs = [
        ("musl", "musl-gcc"),
        ("musl-static", "musl-gcc -static"),
        ("i386", "gcc -m32"),
        ("i386-static", "gcc -m32 -static"),
        ("jemalloc", "gcc -DSLACK -ljemalloc"),
        ("mimalloc", "gcc -lmimalloc"),
        ("apr", "gcc -DAPR -I/usr/include/apr-1.0 -lapr-1"),
        (
            "buckets",
            "gcc -DAPR_BUCKETS -I/usr/include/apr-1.0 -lapr-1 -laprutil-1",
        ),
        ("default-heap", "gcc -DDEFAULT_HEAP -lmimalloc"),
        ("shrink", "gcc -DSHRINK -ljemalloc"),
        ("pool", "gcc -DPOOL"),
    ];
    let site = Site::new();
    programs
        .iter()
        .for_each(|(name, line)| build(&site, name, line));
    play(
        &site,
        &String::from_iter(programs.map(|it| step(it.0))),
        POOL,
    )
    .expect(0);
    programs
        .iter()
        .for_each(|(name, _)| assert_understood(&site, name));
    assert_eq!(site.losses(), [""; 0]);
}

#[test]
fn blocks_that_linger_has_lost_sight_of_are_never_live() {
    need_host_packages(&[
        "libjemalloc-dev",
        "libapr1-dev",
        "libc6-dev-i386",
        "gcc-multilib",
    ]);
    let site = Site::new();
    build(&site, "reset", "gcc -DARENA_RESET -ljemalloc");
    build(
        &site,
        "unmanaged",
        "gcc -DAPR -DUNMANAGED -I/usr/include/apr-1.0 -lapr-1",
    );
    build(&site, "hidden", "gcc -DPOOL -DSTRIPPED_ALLOCATOR");
    build(&site, "duplicate", "gcc -m32 -DDUPLICATE");
    play(
        &site,
        &["reset", "unmanaged", "hidden", "duplicate"]
            .map(step)
            .concat(),
        "",
    );
    for program in ["reset", "unmanaged", "hidden"] {
        assert_eq!(
            copy_by(&site, program, "keep"),
            ["anon unknown"],
            "{program}"
        );
    }
    assert!(site.losses().iter().any(|it| it.contains("cannot watch")));
    assert!(site.bytes("snapshot = 'duplicate-exit' AND stack LIKE '%strdup < copy < %main%'") > 0);
}

#[test]
fn gos_objects_are_released_when_they_are_swept() {
    if Command::new("go").arg("version").output().is_err() {
        need_host_packages(&["golang-go"]);
    }
    let site = Site::new();
    let mut go = Command::new("go");
    go.args(["build", "-ldflags=-s -w", "-o"])
        .arg(site.path("go"));
    Answer::of(go.arg(format!("{ROOT}/tests/guest/leave_objects.go"))).expect(0);
    play(&site, &step("go"), "").expect(0);
    assert_eq!(copy_by(&site, "go", "keep"), ["heap live"]);
    assert_eq!(copy_by(&site, "go", "drop"), ["heap freed"]);
    let writers = "SELECT caller FROM releases WHERE process = 'go' AND kind = 'free'";
    assert_eq!(site.column::<String>(writers), ["main.drop"]);
}

#[test]
fn a_heap_that_is_not_understood_is_unknown_and_gives_no_verdict() {
    let site = Site::new();
    build(&site, "own", "gcc -DOWN_MALLOC");
    let check = "checks = [{ at = 'own-exit', expect = 'none', where = \"region = 'anon' AND state = 'freed'\", may_be_empty = true }]";
    play(
        &site,
        &step("own"),
        &format!("{check}\n{}", POOL.replace("pool_take", "pool_tkae")),
    )
    .expect(3);
    assert!(
        site.value::<String>("SELECT failure FROM runs")
            .contains("pool_tkae")
    );

    let site = Site::new();
    build(&site, "own", "gcc -DOWN_MALLOC");
    play(&site, &step("own"), check);
    assert_eq!(copy_by(&site, "own", "keep"), ["anon unknown"]);
    assert_eq!(copy_by(&site, "own", "drop"), ["anon unknown"]);
    let message: String =
        site.value("SELECT verdict || ': ' || message FROM checks WHERE condition LIKE '%anon%'");
    assert!(
        !message.starts_with("pass") && message.contains("state is unknown"),
        "{message}"
    );
    assert!(
        site.losses()
            .iter()
            .any(|it| it.contains("unknown allocator"))
    );
}

#[test]
#[ignore = "fetches the package lists of Debian's next release"]
fn the_newest_glibc_is_understood() {
    let cache = cache(&[]);
    let folder = cache.artefact(&Key::new("glibc", "newest"), "Fetching glibc", |stage| {
        Apt::of(stage, Suite::Next)?.unpack(&["libc6"], stage.output())
    });
    let (site, folder) = (
        Site::new(),
        folder.unwrap().join("usr/lib/x86_64-linux-gnu"),
    );
    build(&site, "program", "gcc");
    // The process is named after its loader.
    std::fs::copy(folder.join("ld-linux-x86-64.so.2"), site.path("newest")).unwrap();
    std::fs::copy(folder.join("libc.so.6"), site.path("libc.so.6")).unwrap();
    let command =
        "'./newest', '--library-path', '/root', './program'], copy = ['program', 'libc.so.6'";
    play(&site, &step("newest").replace("'./newest'", command), "").expect(0);
    assert_understood(&site, "newest");
}
