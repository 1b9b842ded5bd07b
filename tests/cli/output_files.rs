//! The files that `report` and `pcap` write.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Command;

use linger_records::{Direction, Packet};

use crate::support::*;

#[test]
fn a_write_that_fails_leaves_no_file_and_keeps_the_old_one() {
    let mut findings = traced("server");
    findings.packets = vec![Packet {
        guest_ns: 1,
        direction: Direction::In,
        content: vec![0; 1500],
        tainted: vec![false; 1500],
    }];
    for subcommand in ["report", "pcap"] {
        let site = TempStore::with_run(&findings);
        let fail = || {
            // The limit on a file's size stands in for a full disk.
            let script = r#"trap '' XFSZ; ulimit -f 1; exec "$@""#;
            let mut shell = Command::new("sh");
            shell.args([
                "-c",
                script,
                "sh",
                env!("CARGO_BIN_EXE_linger"),
                subcommand,
                "-o",
                "out",
            ]);
            let answer = Answer::of(shell.current_dir(&site.folder));
            assert_eq!(answer.status, 3, "{}", answer.stderr);
            assert!(
                answer.stderr.contains("cannot write out"),
                "{}",
                answer.stderr
            );
        };
        fail();
        assert_eq!(site.file_count(), 1);

        let path = site.folder.path().join("out");
        fs::write(&path, "old").unwrap();
        fail();
        assert_eq!(
            (fs::read(&path).unwrap(), site.file_count()),
            ("old".into(), 2)
        );
        printed(&site, &[subcommand, "-o", "out"]);
        assert!(fs::read(&path).unwrap().len() > 1500);
    }
}

#[test]
fn a_link_and_a_name_for_standard_output_are_written_through() {
    let site = TempStore::with_run(&traced("server"));
    let path = |name| site.folder.path().join(name);
    let page = printed(&site, &["report", "-o", "-"]);
    symlink("target", path("link")).unwrap();
    printed(&site, &["report", "-o", "link"]);
    assert!(path("link").is_symlink() && fs::read_to_string(path("target")).unwrap() == page);

    let redirected = File::create(path("redirected")).unwrap();
    let mut report = command(&site, &["report", "-o", "/dev/stdout"]);
    assert!(
        report
            .stdout(redirected.try_clone().unwrap())
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(redirected.metadata().unwrap().len(), page.len() as u64);
}
