//! Suspend to RAM and to disk, and kexec.

use linger_support::rig::{Rig, whole};
use linger_support::{PASSWORD, Site};

use super::LARGEST;

const HOLD: &str = "run = 'cat >/dev/shm/held', stdin = '{{password}}'";

fn places(site: &Site, snapshot: &str) -> Vec<String> {
    site.column(&format!(
        "SELECT DISTINCT place FROM residue WHERE snapshot = '{snapshot}' ORDER BY 1"
    ))
}

#[test]
fn a_machine_that_sleeps_keeps_its_ram_and_comes_back_with_its_taint() {
    let mut rig = Rig::new(&["move_between_cpus"]);
    rig.step(HOLD);
    rig.run("move_between_cpus </dev/shm/held");
    rig.snapshot("awake");
    rig.step("suspend = 'ram', asleep = 'asleep'");
    rig.keep("woken", "/dev/shm/held");
    rig.snapshot("end");
    rig.play(LARGEST);
    assert_eq!(places(&rig.site, "awake"), ["ram", "register"]);
    assert_eq!(places(&rig.site, "asleep"), ["ram"]);
    let held = "snapshot = 'asleep' AND path = '/dev/shm/held' AND state = 'live'";
    assert_eq!(rig.site.whole_copies(PASSWORD.as_bytes(), held), 1);
    assert_eq!(rig.kept("woken"), whole());
    assert_eq!(rig.site.losses(), [""; 0]);

    let mut by_itself = Rig::new(&[]);
    by_itself.step(HOLD);
    by_itself.run("echo mem >/sys/power/state");
    by_itself.snapshot("end");
    let answer = by_itself
        .site
        .play_in_one_mode(&by_itself.scenario(LARGEST), &[]);
    answer.expect(3).says("the guest suspended itself");
}

#[test]
#[ignore = "boots in each play; the test of a suspend to RAM is its short form"]
fn a_hibernation_image_has_the_secret_compressed_or_not() {
    for arguments in [&[][..], &["--append", "hibernate=nocompress"]] {
        let site = Site::new();
        site.linger(&[&["check", "hibernation"], arguments].concat())
            .expect(0);
        assert_eq!(places(&site, "off"), ["disk"]);
        assert_eq!(
            site.bytes("snapshot = 'off' AND readable AND region != 'hibernation-image'"),
            0
        );
    }
}

#[test]
#[ignore = "boots in each play; the test of a suspend to RAM is its short form"]
fn a_secret_that_the_images_compression_breaks_up_is_recoverable_and_a_hash_is_not() {
    let scenario = "steps = [
          { run = 'cat >/dev/shm/held', stdin = '{{repeats}}' },
          { run = 'sha256sum >/dev/shm/hash', stdin = '{{hashed}}' },
          { suspend = 'disk', asleep = 'off' },
        ]
        secrets = { repeats = 'Zq7vK2xWZq7vK2xWZq7vK2xW', hashed = 'hB3nC8dF1gJ5sT0w' }
        guest.swap_mib = 256";
    let site = Site::new();
    site.play(scenario, &[]).expect(0);
    let secrets = |condition| {
        site.column::<String>(&format!(
            "SELECT DISTINCT secret FROM residue WHERE region = 'hibernation-image' AND {condition} ORDER BY 1"
        ))
    };
    assert_eq!(secrets("NOT readable"), ["hashed", "repeats"]);
    assert_eq!(secrets("material = 'compressed'"), ["repeats"]);
}

#[test]
#[ignore = "boots in each play; the test of a suspend to RAM is its short form"]
fn after_kexec_the_old_kernels_memory_is_free_and_the_new_kernel_is_understood() {
    let mut rig = Rig::new(&[]);
    rig.step("run = 'perl -e \"print scalar(<>) x 2000\" >/dev/shm/held', stdin = '{{password}}'");
    rig.step("reboot = 'kexec'");
    rig.run("test ! -e /dev/shm/held");
    rig.step("run = 'cat >/dev/shm/new', stdin = '{{password}}'");
    rig.snapshot("end");
    rig.play(LARGEST);
    let copies = |condition| rig.site.whole_copies(PASSWORD.as_bytes(), condition);
    assert!(copies("path = '/dev/shm/held' AND owner = 'free'") > 0);
    assert_eq!(
        copies("path = '/dev/shm/new' AND owner = 'file' AND stack LIKE '%vfs_write%'"),
        1
    );
}

#[test]
#[ignore = "slow; the test of a suspend to RAM is its short form"]
fn a_sleeping_laptop_has_its_volume_key_unless_it_has_used_luks_suspend() {
    Site::new()
        .linger(&["check", "sleeping-laptop"])
        .expect(0)
        .says("3 passed");
}
