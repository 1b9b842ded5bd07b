//! Tags pass through virtio's rings in both directions, and through bounce buffers.

use linger_support::PASSWORD;
use linger_support::rig::{Rig, whole};

use super::LARGEST;

fn play_round_trips(more: &str) -> Rig {
    let mut rig = Rig::new(&[]);
    rig.run("nc -l -p 7 -e sh -c 'head -c 16 | tee /run/received' >/dev/null 2>&1 & sleep 0.2");
    rig.step("send = '{{password}}', port = 7, expect = '{{password}}'");
    rig.run("sleep 0.1; cp /run/received /root/file; sync; echo 3 >/proc/sys/vm/drop_caches");
    rig.keep("read back", "/root/file");
    rig.snapshot("end");
    rig.play(&format!("{LARGEST}\n{more}"));

    let site = &rig.site;
    assert_eq!(rig.kept("read back"), whole());
    let hops = [
        "nic wire by virtio-net",
        "by virtio-net",
        "disk root by virtio-blk",
        "by virtio-blk",
        "disk scratch by virtio-blk",
    ];
    site.assert_chain(&rig.in_slot("read back"), &hops);
    let tainted = "SELECT direction || ' ' || tainted_bytes FROM packets WHERE tainted_bytes > 0 ORDER BY seq";
    let tainted = site.column::<String>(tainted);
    // The checksum of the reply depends on the secret too.
    assert_eq!(tainted, ["in 16", "out 18"]);
    assert_eq!(site.losses(), [""; 0]);
    rig
}

#[test]
fn a_secret_goes_through_the_network_card_and_the_disks_with_its_tags() {
    let site = play_round_trips("").site;
    let received = "writer = 'virtio-net' AND region = 'socket' AND state = 'freed'";
    assert_eq!(site.whole_copies(PASSWORD.as_bytes(), received), 1);
    assert_eq!(site.bytes("region = 'bounce-buffer' OR place = 'nic'"), 0);
}

#[test]
#[ignore = "boots another machine; the test above is its short form"]
fn with_swiotlb_forced_a_copy_is_named_as_a_bounce_buffers() {
    let site = play_round_trips("append = 'swiotlb=force'").site;
    assert!(
        site.whole_copies(
            PASSWORD.as_bytes(),
            "region = 'bounce-buffer' AND owner = 'kernel'"
        ) > 0
    );
    let received = "region = 'socket' AND state = 'freed' AND stack GLOB '*dma_*'";
    assert_eq!(site.whole_copies(PASSWORD.as_bytes(), received), 1);
    let targets = "SELECT DISTINCT device || ' ' || region FROM flows WHERE device NOT NULL AND medium = 'ram' ORDER BY 1";
    assert_eq!(
        site.column::<String>(targets),
        ["virtio-blk bounce-buffer", "virtio-net bounce-buffer"]
    );
}

#[test]
fn a_device_that_reads_the_secret_without_its_tags_is_a_loss() {
    let mut rig = Rig::new(&["dma_without_tags"]);
    rig.filter("clean", "dma_without_tags");
    rig.filter("tainted", "dma_without_tags secret");
    rig.snapshot("end");
    rig.play("");
    let losses = "SELECT count || ' ' || kind FROM losses";
    assert_eq!(
        rig.site.column::<String>(losses),
        ["1 read of tainted bytes by a device that carries no tags"]
    );
}
