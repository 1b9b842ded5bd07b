//! Tags cross the IDE disks in both directions, however the driver moves the data.

use linger_support::PASSWORD;
use linger_support::rig::{Rig, clean, whole};

const DROP_CACHES: &str = "sync && echo 3 >/proc/sys/vm/drop_caches";
/// This much padding puts the secret across two sectors, and across two pages.
const PADDING: usize = 4090;

/// `mode` is how libata names the root disk's transfer mode.
fn tags_cross_the_disk(append: &str, mode: &str) {
    let mut rig = Rig::new(&[]);
    rig.step(&format!(
        "run = 'cat /sys/class/ata_device/dev1.0/xfer_mode', expect = '{mode}'"
    ));
    rig.snapshot("placed");
    rig.keep("placed", "/root/placed");
    rig.step(&format!(
        "run = '(head -c {PADDING} /dev/zero; cat) >/root/written', stdin = '{{{{password}}}}'"
    ));
    rig.run(DROP_CACHES);
    rig.snapshot("written");
    rig.keep("read back", "/root/written");
    rig.run("dd if=/root/written of=/run/direct bs=8k iflag=direct");
    rig.keep("read directly", "/run/direct");
    rig.run(&format!(
        "dd if=/dev/zero of=/root/written bs=4k count=1 conv=notrunc oflag=direct && {DROP_CACHES}"
    ));
    rig.keep("half wiped", "/root/written");
    rig.snapshot("end");
    rig.play(&format!(
        "append = '{append}'\n[on_disk]\n'/root/placed' = 'key={{{{password}}}}'"
    ));

    let site = &rig.site;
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
    assert_eq!(rig.kept("placed"), [clean(4), whole()].concat());

    assert_eq!(
        site.bytes("snapshot = 'written' AND place = 'disk' AND readable"),
        3 * 16
    );
    for name in ["read back", "read directly"] {
        assert_eq!(rig.kept(name), [clean(PADDING), whole()].concat(), "{name}");
    }
    assert_eq!(
        rig.kept("half wiped"),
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
