//! RAM and its shadow: across a reset, and above 4 GiB.

use crate::guest::{Bench, clean, whole};
use crate::support::PASSWORD;

#[test]
fn a_warm_reboot_keeps_ram_and_its_tags() {
    let mut bench = Bench::new(&[]);
    // Each page of 32 MiB starts with a copy. The next boot needs only some of them.
    bench.filter(
        "nothing",
        r#"perl -ne 'print pack("a4096", $_) x 8192' >/dev/shm/copies"#,
    );
    bench.step("run = 'cat >/root/kept && sync', stdin = '{{password}}'");
    bench.snapshot("before");
    bench.step("reboot = 'warm'");
    bench.snapshot("after");
    bench.run("test ! -e /dev/shm/copies");
    bench.keep("from the disk", "/root/kept");
    bench.step("type = '{{password}}', expect = '{{password}}'");
    bench.snapshot("end");
    bench.play("");

    let site = &bench.site;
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

    assert_eq!(bench.kept("from the disk"), whole());
    assert_eq!(
        site.bytes("snapshot = 'end' AND place = 'vga' AND readable"),
        32
    );
    assert_eq!(site.losses(), [""; 0]);
}

#[test]
fn taint_lives_above_4_gib() {
    let mut bench = Bench::new(&[]);
    // The disk's DMA reaches only the first 4 GiB, so the kernel bounces these through low memory.
    bench.step("run = 'cat >/root/file && sync && echo 3 >/proc/sys/vm/drop_caches', stdin = '.{{password}}'");
    bench.keep("read back", "/root/file");
    bench.snapshot("end");
    bench.play("memory_mib = 8192");

    assert_eq!(bench.kept("read back"), [clean(1), whole()].concat());
    let copies = |range| {
        bench.site.whole_copies(
            PASSWORD.as_bytes(),
            &format!("place = 'ram' AND address {range}"),
        )
    };
    assert!(copies(">= 1 << 32") > 0);
    assert!(copies("< 3 << 30") > 0);
    assert_eq!(copies("BETWEEN 3 << 30 AND (1 << 32) - 1"), 0);
}
