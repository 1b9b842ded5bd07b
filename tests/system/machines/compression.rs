//! What zram and zswap hold has an owner, and counts even if it cannot be read.

use linger_support::Answer;
use linger_support::rig::Rig;

use super::LARGEST;

/// Text around the secret makes deflate give each byte a code of its own, so that no copy is readable.
const SWAP_OUT: &str = r#"run = """exec 3<&0; perl -e 'my $page = join "", map { chr 48 + rand 75 } 1..9000; my $secret;
    sysread STDIN, $secret, 16; substr $page, 4500, 16, $secret;
    syscall(28, (unpack("Q", pack "p", $page) + 4500) & ~4095, 4096, 21) == 0 or die;
    close $_ for *STDOUT, *STDERR; sleep' <&3 & sleep 0.3""", stdin = '{{password}}'"#;

fn assert_compressed_copy_counts(region: &str, set_up: &str) {
    let mut rig = Rig::new(&[]);
    rig.run(set_up);
    rig.step(SWAP_OUT);
    rig.snapshot("end");
    rig.site
        .play_in_one_mode(&rig.scenario(LARGEST), &[])
        .expect(0);
    let holders = format!(
        "SELECT DISTINCT concat_ws(' ', owner, process, material) FROM residue
         WHERE region = '{region}' AND recoverable AND NOT readable AND owner != 'free' AND process NOT NULL"
    );
    assert_eq!(
        rig.site.column::<String>(&holders),
        ["kernel perl compressed"]
    );
    assert_eq!(rig.site.bytes("place = 'disk'"), 0);
    assert!(!rig.site.losses().concat().contains("compressed"));
}

fn zram_with(algorithm: &str) -> String {
    format!(
        "set -e; modprobe zram; cd /sys/block/zram0; echo {algorithm} >comp_algorithm; echo 32M >disksize
         busybox mkswap /dev/zram0; busybox swapoff /dev/linger-swap; busybox swapon /dev/zram0 /dev/linger-swap"
    )
}

/// The check selects nothing, and would pass.
fn assert_no_verdict(algorithm: &str, then: &[&str], reason: &str) {
    let mut rig = Rig::new(&[]);
    rig.run(&zram_with(algorithm));
    rig.step(SWAP_OUT);
    then.iter().for_each(|step| rig.step(step));
    rig.snapshot("end");
    let check =
        "[[checks]]\nat = 'end'\nexpect = 'none'\nwhere = 'length = 0'\nmay_be_empty = true";
    rig.site
        .write("a.toml", rig.scenario(&format!("{LARGEST}\n{check}")));
    Answer::of(&mut rig.site.command(&["check", "a.toml"]))
        .expect(3)
        .says(reason);
}

#[test]
fn zstd_loses_the_taint_and_so_leaves_no_verdict() {
    assert_no_verdict("zstd", &[], "made with zstd");
}

#[test]
#[ignore = "boots another machine; the test of zstd is its short form"]
fn a_hibernation_hides_the_pages_of_zram_and_so_leaves_no_verdict() {
    assert_no_verdict(
        "deflate",
        &["suspend = 'disk'"],
        "went through a hibernation",
    );
}

#[test]
fn a_page_in_zram() {
    assert_compressed_copy_counts("zram", &zram_with("deflate"));
}

#[test]
#[ignore = "the test of zram is its short form"]
fn a_page_in_zswap() {
    let set_up = "set -e; modprobe deflate; cd /sys/module/zswap/parameters; echo deflate >compressor; echo 1 >enabled";
    assert_compressed_copy_counts("zswap", set_up);
}
