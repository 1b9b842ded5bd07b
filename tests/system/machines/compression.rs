//! What zram and zswap hold has an owner, and counts even if it cannot be read.

use linger_support::rig::Rig;

use super::LARGEST;

/// Text around the secret makes zstd give each byte a code of its own, so that no copy is readable.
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
}

#[test]
fn a_page_in_zram() {
    let set_up = "set -e; modprobe zram; cd /sys/block/zram0; echo zstd >comp_algorithm; echo 32M >disksize
                  busybox mkswap /dev/zram0; busybox swapoff /dev/linger-swap; busybox swapon /dev/zram0";
    assert_compressed_copy_counts("zram", set_up);
}

#[test]
#[ignore = "the test of zram is its short form"]
fn a_page_in_zswap() {
    let set_up = "set -e; modprobe zstd; cd /sys/module/zswap/parameters; echo zstd >compressor; echo 1 >enabled";
    assert_compressed_copy_counts("zswap", set_up);
}
