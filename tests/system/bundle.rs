//! Tests that linger needs no tools of the host once all is built, as it is in the bundle.

use std::fs;
use std::path::Path;
use std::process::Command;

use linger_support::{Answer, PASSWORD, ROOT, Site, compile, linger_path, need_host_packages};

fn succeed(command: &mut Command) -> String {
    Answer::of(command).expect(0).stdout
}

#[test]
fn only_a_run_that_must_build_needs_dpkg_and_it_says_for_what() {
    let site = Site::new();
    site.linger(&["check", "pipe"]).expect(0);
    let without_tools =
        |arguments: &[&str]| Answer::of(site.command(arguments).env("PATH", "/absent"));
    without_tools(&["check", "pipe"]).expect(0);

    let secret = format!("pw={PASSWORD}");
    let line = [
        "exec",
        "--secret",
        &secret,
        "--stdin",
        "{{pw}}",
        "--package",
        "never-built",
        "/bin/true",
    ];
    (without_tools(&line).expect(3))
        .says("Fetching the guest's packages")
        .says("`dpkg-query` does not run here");
}

/// Fills `root` with a shell, `readlink`, their libraries, and nothing else.
fn make_bare_root(root: &Path) {
    let script =
        "ldd /bin/sh /bin/readlink | grep -o '/[^ :]*' | sort -u | xargs cp -L --parents -t \"$0\"";
    fs::create_dir_all(root.join("tmp")).unwrap();
    succeed(Command::new("sh").args(["-c", script]).arg(root));
}

#[test]
#[ignore = "packs and unpacks 500 MB; the test above and build-cache's are its short form"]
fn the_bundle_gives_a_verdict_in_a_bare_root_and_through_the_action() {
    need_host_packages(&["bubblewrap"]);
    let site = Site::new();
    let mut make = Command::new(format!("{ROOT}/dist/make-bundle"));
    let archive = succeed(make.arg(site.path("")).env("LINGER", linger_path()));
    let (root, top) = (site.path("root"), site.path("root/opt/the bundle"));
    fs::create_dir_all(&top).unwrap();
    let mut tar = Command::new("tar");
    succeed(
        tar.args(["xf", archive.trim(), "--strip-components=1", "-C"])
            .arg(&top),
    );
    make_bare_root(&root);
    compile("baseline", &root.join("vault"));

    let in_bare_root = |arguments: &str| {
        let line = format!("exec --secret pw={PASSWORD} --stdin {{{{pw}}}} {arguments}");
        let mut sandbox = Command::new("bwrap");
        sandbox
            .args(["--unshare-all", "--uid", "1000", "--clearenv", "--ro-bind"])
            .arg(&root)
            .arg("/");
        sandbox.arg("--bind").arg(root.join("tmp"));
        sandbox.args(
            "/tmp --proc /proc --dev /dev --chdir /tmp --setenv HOME /tmp --setenv PATH /bin"
                .split(' '),
        );
        Answer::of(
            sandbox
                .arg("/opt/the bundle/bin/linger")
                .args(line.split(' ')),
        )
    };
    for folder in ["proc", "dev"] {
        fs::create_dir(root.join(folder)).unwrap();
    }
    in_bare_root("/vault session").expect(1).says("duplicate");
    in_bare_root("/vault").expect(0);
    (in_bare_root("--kernel newest /vault").expect(3))
        .says("Fetching Debian's newest kernel")
        .says("Debian or Ubuntu host");

    let docs = top.join("share/doc/linger");
    let sources = fs::read_to_string(docs.join("SOURCES")).unwrap();
    for (source, licence) in [
        ("src:qemu=", "debian/qemu-system-data/copyright"),
        ("seabios=", "debian/seabios/copyright"),
        ("bash=", "common-licenses/GPL-3"),
        ("host:libc6=", "host/libc6/copyright"),
        ("crate:clap=", "crates"),
    ] {
        assert!(sources.contains(&format!("\n{source}")), "{source}");
        assert!(docs.join("licences").join(licence).exists(), "{licence}");
    }

    let mut action = Command::new(format!("{ROOT}/dist/action/run"));
    action.current_dir(site.path("")).envs([
        ("BUNDLE", archive.trim()),
        ("SUITE", " pipe\r\n\ntmpfs\n"),
        ("OPTIONS", "--seed=4"),
        ("RESULTS", "the results"),
        ("GITHUB_PATH", "path"),
    ]);
    action
        .env("RUNNER_TEMP", site.path(""))
        .env("LINGER_CACHE", site.path("cache"));
    Answer::of(&mut action).expect(0).says("in 2 runs");
    let junit = fs::read_to_string(site.path("the results/junit.xml")).unwrap();
    assert_eq!(junit.matches("<testsuite ").count(), 2);
}
