//! Tags cross the IDE disks in both directions, however the driver moves the data.

use crate::guest::{Bench, clean, whole};
use crate::support::PASSWORD;

const DROP_CACHES: &str = "sync && echo 3 >/proc/sys/vm/drop_caches";
/// So that the secret lies across two sectors, and two pages.
const PADDING: usize = 4090;

/// `mode` is how libata names the root disk's transfer mode.
fn tags_cross_the_disk(append: &str, mode: &str) {
    let mut bench = Bench::new(&[]);
    bench.step(&format!(
        "run = 'cat /sys/class/ata_device/dev1.0/xfer_mode', expect = '{mode}'"
    ));
    bench.snapshot("placed");
    bench.keep("placed", "/root/placed");
    bench.step(&format!(
        "run = '(head -c {PADDING} /dev/zero; cat) >/root/written', stdin = '{{{{password}}}}'"
    ));
    bench.run(DROP_CACHES);
    bench.snapshot("written");
    bench.keep("read back", "/root/written");
    bench.run("dd if=/root/written of=/run/direct bs=8k iflag=direct");
    bench.keep("read directly", "/run/direct");
    bench.run(&format!(
        "dd if=/dev/zero of=/root/written bs=4k count=1 conv=notrunc oflag=direct && {DROP_CACHES}"
    ));
    bench.keep("half wiped", "/root/written");
    bench.snapshot("end");
    bench.play(&format!(
        "append = '{append}'\n[on_disk]\n'/root/placed' = 'key={{{{password}}}}'"
    ));

    let site = &bench.site;
    assert_eq!(
        site.whole_copies(
            PASSWORD.as_bytes(),
            "snapshot = 'placed' AND place = 'disk'"
        ),
        1
    );
    assert_eq!(
        site.bytes("snapshot = 'placed'"),
        16,
        "it is on the disk and nowhere else"
    );
    assert_eq!(bench.kept("placed"), [clean(4), whole()].concat());

    assert_eq!(
        site.bytes("snapshot = 'written' AND place = 'disk' AND readable"),
        3 * 16
    );
    for name in ["read back", "read directly"] {
        assert_eq!(
            bench.kept(name),
            [clean(PADDING), whole()].concat(),
            "{name}"
        );
    }
    assert_eq!(
        bench.kept("half wiped"),
        [clean(4096), whole()[6..].to_vec()].concat()
    );
    assert_eq!(site.losses(), [""; 0]);
}

#[test]
fn tags_cross_the_disk_by_dma() {
    tags_cross_the_disk("", "XFER_MW_DMA");
}

#[test]
fn tags_cross_the_disk_by_pio() {
    tags_cross_the_disk("libata.dma=0", "XFER_PIO");
}
