//! RAM keeps its tags across a reset, and above 4 GiB.

use linger_support::PASSWORD;
use linger_support::rig::{Rig, clean, whole};

#[test]
fn a_warm_reboot_keeps_ram_and_its_tags() {
    let mut rig = Rig::new(&[]);
    // Each page of 32 MiB starts with a copy. The next boot overwrites only some of them.
    rig.filter(
        "nothing",
        r#"perl -ne 'print pack("a4096", $_) x 8192' >/dev/shm/copies"#,
    );
    rig.step("run = 'cat >/root/kept && sync', stdin = '{{password}}'");
    rig.snapshot("before");
    rig.step("reboot = 'warm'");
    rig.snapshot("after");
    rig.run("test ! -e /dev/shm/copies");
    rig.keep("from the disk", "/root/kept");
    rig.step("type = '{{password}}', expect = '{{password}}'");
    rig.snapshot("end");
    rig.play("");

    let site = &rig.site;
    let copies = |name| {
        site.whole_copies(
            PASSWORD.as_bytes(),
            &format!("snapshot = '{name}' AND place = 'ram'"),
        )
    };
    assert!(copies("before") >= 8192);
    assert!((1..copies("before")).contains(&copies("after")));
    // What the firmware or the kernel overwrote has lost its tags, and nothing else has gained any.
    let whole_rows = |name| {
        format!(
            "SELECT address, content, tags FROM residue WHERE snapshot = '{name}' AND secret_bytes = 16"
        )
    };
    let changed = format!(
        "SELECT count(*) FROM ({} EXCEPT {})",
        whole_rows("after"),
        whole_rows("before")
    );
    assert_eq!(site.value::<i64>(&changed), 0);
    assert!(
        site.bytes("snapshot = 'after' AND NOT readable")
            <= site.bytes("snapshot = 'before' AND NOT readable")
    );

    assert_eq!(rig.kept("from the disk"), whole());
    assert_eq!(
        site.bytes("snapshot = 'end' AND place = 'vga' AND readable"),
        32
    );
    assert_eq!(site.losses(), [""; 0]);
}

#[test]
fn taint_lives_above_4_gib() {
    let mut rig = Rig::new(&[]);
    // The disk's DMA reaches only the first 4 GiB, so the kernel bounces these through low memory.
    rig.step("run = 'cat >/root/file && sync && echo 3 >/proc/sys/vm/drop_caches', stdin = '.{{password}}'");
    rig.keep("read back", "/root/file");
    rig.snapshot("end");
    rig.play("memory_mib = 8192");

    assert_eq!(rig.kept("read back"), [clean(1), whole()].concat());
    let copies = |range| {
        rig.site.whole_copies(
            PASSWORD.as_bytes(),
            &format!("place = 'ram' AND address {range}"),
        )
    };
    assert!(copies(">= 1 << 32") > 0);
    assert!(copies("< 3 << 30") > 0);
    assert_eq!(copies("BETWEEN 3 << 30 AND (1 << 32) - 1"), 0);
}
