//! Tests each flow's writer and parent, with programs whose copies are known in advance.

use linger_support::rig::Rig;

#[test]
fn interleaved_copies_keep_their_own_parents_and_lines() {
    let mut rig = Rig::new(&["interleave_copies"]);
    rig.step("snapshot = 'trap', on_call = 'asm_exc_int3'");
    rig.filter("nothing", "interleave_copies; true");
    rig.play("");

    let source = include_str!("../guest/interleave_copies.c");
    for side in ["left", "right"] {
        let mark = format!("The {side} one's line");
        let line = 1 + source.lines().position(|it| it.contains(&mark)).unwrap();
        let copy = format!(
            "source_line LIKE '%/interleave_copies.c:{line}' AND instruction LIKE 'mov qword ptr [%'
             AND stack LIKE 'interleave < main < %'"
        );
        let parents: Vec<String> = rig.site.column(&format!(
            "SELECT DISTINCT writer FROM flows WHERE id IN (SELECT parent FROM flows WHERE {copy})"
        ));
        assert_eq!(parents, [format!("fill_{side}")]);
    }
}

#[test]
fn a_chain_passes_through_base64_the_disk_and_out_of_the_card() {
    let mut rig = Rig::new(&[]);
    rig.step("run = 'base64 >/root/encoded', stdin = '{{password}}'");
    rig.run("sync && echo 3 >/proc/sys/vm/drop_caches");
    rig.run("base64 -d /root/encoded >/run/decoded");
    rig.snapshot("decoded");
    rig.fetch("cat /run/decoded");
    rig.run("dd if=/dev/zero of=/run/decoded bs=16 count=1 conv=notrunc");
    rig.snapshot("end");
    rig.play("");

    let site = &rig.site;
    let decoded = "path = '/run/decoded' AND readable";
    let hops = [
        "agent by agent",
        "base64",
        "page-cache by generic_perform_write",
        "by ide-dma",
        "page-cache by ide-dma",
        "base64",
        "page-cache by generic_perform_write",
    ];
    site.assert_chain(decoded, &hops);
    let sent = "place = 'nic' AND region = 'tx-buffer' AND readable";
    site.assert_chain(sent, &[&hops[..], &["by ne2k_pci_block_output"]].concat());

    // The time at which the copy was overwritten is known, though no snapshot was taken then.
    let time = |name| format!("(SELECT guest_ns FROM snapshots WHERE name = '{name}')");
    let (before, after) = (time("decoded"), time("end"));
    let ended = format!("written_ns < {before} AND overwritten_ns BETWEEN {before} AND {after}");
    assert_eq!(site.bytes(&format!("{decoded} AND {ended}")), 16);

    for (query, word) in [
        ("on-disk", "/root/encoded"),
        ("left-the-machine", "\"flow_id\":"),
    ] {
        let arguments = ["query", "--format", "json", "--named", query];
        let rows = site.linger(&arguments).expect(0).stdout;
        assert!(rows.contains(word), "{rows}");
    }
}
