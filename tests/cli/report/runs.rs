//! Made-up runs that have enough in them to try a page on.

use linger_records::{Findings, Flow, Lifetimes, Owner, Row, Tally};

use crate::support::*;

pub const LONG_PROCESS: &str = "gnome-keyring-d";
pub const LONG_CALLER: &str = "gkm_secret_binary_write_collection_with_a_long_name";
pub const NONE_AFTER: &str = "checks = [{ at = 'after', expect = 'none' }]";

pub fn with_checks(checks: &str, findings: &Findings) -> TempStore {
    let site = TempStore::empty();
    site.save(&new_run(&scenario(checks), findings));
    site
}

pub fn page(site: &TempStore, arguments: &[&str]) -> String {
    printed(site, &[&["report", "-o", "-"], arguments].concat())
}

fn row_of(flows: &[Flow], index: usize) -> Row {
    Row {
        flows: vec![index as u32],
        holder: flows[index].holder.clone(),
        ..copy(flows[index].address, None)
    }
}

/// The secret passes through a terminal's buffer to a process, which then makes `copies` copies of it,
/// 4 KiB apart from 64 MiB on. It also makes one that it wipes before any snapshot.
///
/// At `before`, row 1 is the terminal's and row 2 the process's first copy. At `after`, row 3 is that
/// copy again, the many copies follow, and the last row is a hash that lies beside them.
pub fn busy(copies: u64) -> Findings {
    let mut in_tty = store_by("", 0, 0, 0x10_0000);
    in_tty.holder = linger_records::Holder {
        owner: Some(Owner::Kernel),
        region: Some("tty".into()),
        ..Default::default()
    };
    in_tty.overwritten_ns = Some(4_000_000);
    let wiped = Flow {
        written_ns: 5_000_000,
        overwritten_ns: Some(6_000_000),
        ..store_by(LONG_PROCESS, 3, 2, 0x300_0000)
    };
    let first = store_by(LONG_PROCESS, 1, 1, 0x200_0000);
    let mut flows = vec![arrival(), in_tty, first, wiped];
    flows.extend((0..copies).map(|number| Flow {
        written_ns: 3_000_000 + number,
        ..store_by(LONG_PROCESS, 2, 2, 0x400_0000 + number * 4096)
    }));
    let before = vec![row_of(&flows, 1), row_of(&flows, 2)];
    let after = [2].into_iter().chain(4..flows.len());
    let after = after.map(|index| row_of(&flows, index));
    let mut findings = findings(before, after.chain([noise(0x400_0100, 32)]).collect());
    findings.snapshots[0].guest_ns = 2_500_000;
    findings.snapshots[1].guest_ns = 9_000_000;
    findings.flows = flows;
    findings.stacks = vec![
        stack("receive_char"),
        stack("n_tty_read prompt main"),
        stack(&format!("memcpy {LONG_CALLER} unlock_keyring main")),
        stack("scribble main"),
    ];
    findings
}

/// A heap with 30 sites. Site 0 wrote most, and site 29 has the most holes.
pub fn measured_heap() -> Lifetimes {
    let site = |number: u64| {
        let tally = Tally {
            allocated: 4000,
            written: 3000 - number,
            holes: number * 7,
            sums: [[3e6, 3e9]; 3],
            ..Tally::default()
        };
        (format!("site_{number:02}"), tally)
    };
    Lifetimes {
        process: "vaultd".into(),
        sites: (0..30).map(site).collect(),
        spread: [8, 12, 16].map(|power| [vec![0; power], vec![89_565]].concat()),
    }
}
