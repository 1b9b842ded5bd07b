//! Tags cross the NE2000 in both directions.

use std::fs;

use linger_support::rig::{Rig, clean, own, tags, tcp_payload, trimmed, whole};
use linger_support::{PASSWORD, Site};

/// Where Linux's driver has the card keep the frames that it receives.
const RING: std::ops::Range<u64> = 0x4c00..0x8000;
/// This many datagrams go once round the receive ring.
const DATAGRAMS: usize = 9;
const COPIES_IN_DATAGRAM: usize = 86;
const COPIES_IN_STREAM: usize = 1000;
const TCP_CHECKSUM: std::ops::Range<usize> = 50..52;

#[test]
fn a_secret_stays_whole_across_segments_and_the_rings_end() {
    let mut rig = Rig::new(&["receive"]);
    rig.run(&format!("receive {DATAGRAMS} >/run/datagrams 2>&1"));
    let datagram = "{{password}},".repeat(COPIES_IN_DATAGRAM);
    for _ in 0..DATAGRAMS {
        rig.step(&format!("send = '{datagram}', port = 7, udp = true"));
    }
    rig.snapshot("wrapped");
    rig.run("receive >/run/stream 2>&1");
    let stream = "{{password}},".repeat(COPIES_IN_STREAM);
    rig.step(&format!("send = '{stream}!', port = 7, expect = '!'"));
    rig.keep("datagrams", "/run/datagrams");
    rig.keep("stream", "/run/stream");
    rig.snapshot("end");
    rig.play("");

    let copies = |count| trimmed([whole(), clean(1)].concat().repeat(count));
    assert!(rig.kept("datagrams") == copies(DATAGRAMS * COPIES_IN_DATAGRAM));
    assert!(rig.kept("stream") == copies(COPIES_IN_STREAM));

    let site = &rig.site;
    let ring = tags(site, "snapshot = 'wrapped' AND place = 'nic'", RING.start);
    assert_eq!(ring.len() as u64, RING.end - RING.start);
    let across_the_end = [ring[ring.len() - 1], ring[0]];
    assert!((0..15).any(|position| own(position..position + 2) == across_the_end));

    for direction in ["in", "out"] {
        assert_stream_is_tainted(site, direction);
    }
    assert!(
        site.bytes("snapshot = 'end' AND place = 'nic' AND region = 'tx-buffer' AND readable") > 0
    );
    assert_pcap_holds_the_frames(site);
    assert_eq!(site.losses(), [""; 0]);
}

/// Asserts that only the secret's bytes are tainted, apart from checksums that the guest computed.
fn assert_stream_is_tainted(site: &Site, direction: &str) {
    let tcp = format!(
        "FROM packets WHERE direction = '{direction}' AND substr(content, 13, 2) = x'0800'
         AND substr(content, 24, 1) = x'06' ORDER BY seq"
    );
    let frames: Vec<Vec<u8>> = site.column(&format!("SELECT content {tcp}"));
    let masks: Vec<Vec<u8>> = site.column(&format!("SELECT tainted {tcp}"));
    let (mut tainted_bytes, mut cut_secrets) = (0, 0);
    for (frame, mut mask) in frames.iter().zip(masks) {
        let std::ops::Range { start, end } = tcp_payload(frame);
        let is_secret = |at| (start..end).contains(&at) && PASSWORD.as_bytes().contains(&frame[at]);
        if direction == "out" {
            mask[TCP_CHECKSUM].fill(0);
        }
        let expected: Vec<u8> = (0..frame.len()).map(|at| is_secret(at).into()).collect();
        assert_eq!(mask, expected, "{direction}");
        tainted_bytes += mask.iter().filter(|&&tainted| tainted == 1).count();
        cut_secrets += usize::from(is_secret(start) && frame[start] != PASSWORD.as_bytes()[0]);
    }
    assert!(
        tainted_bytes >= COPIES_IN_STREAM * PASSWORD.len() && cut_secrets > 0,
        "{direction}"
    );
}

fn assert_pcap_holds_the_frames(site: &Site) {
    site.linger(&["pcap", "-o", "run.pcap"]).expect(0);
    let frames: Vec<Vec<u8>> = site.column("SELECT content FROM packets ORDER BY seq");
    let times: Vec<u64> = site.column("SELECT guest_ns FROM packets ORDER BY seq");
    let file = fs::read(site.path("run.pcap")).unwrap();
    let mut reader = pcap_file::pcap::PcapReader::new(&file[..]).unwrap();
    for (frame, ns) in frames.iter().zip(times) {
        let packet = reader.next_packet().unwrap().unwrap();
        assert_eq!(
            (packet.data(), packet.timestamp().as_nanos()),
            (&frame[..], ns.into())
        );
    }
    assert!(reader.next_packet().is_none());
}
