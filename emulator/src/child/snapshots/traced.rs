//! The rows of the tracing play: those of the keys, and those that earlier plays left without a writer.

use linger_journal::Space;
use linger_material::Subject;
use linger_records::{Decoded, Holder, Owner, Row, Snapshot};
use linger_taint_engine::residue::Examiner;

use super::scan::{Examine, Scan, mark_found_by_search};
use super::scope::contents_at;
use crate::keys::orders::{Log, Orders};

pub struct Traced {
    pub keys: Examiner,
    /// There is one for each of the guest's logs.
    pub logs: Vec<Examiner>,
    /// The names of the logs that have the keys of the player's sessions.
    sessions: Vec<String>,
    rows: Vec<(usize, Row)>,
    snapshots_taken: usize,
}

impl Traced {
    pub fn new(orders: &Orders) -> Self {
        let names = orders.keys.iter().map(|(name, _)| name.clone());
        let keys = orders.keys.iter().map(|(_, key)| Subject {
            value: key.value.clone(),
            decoded: Decoded {
                public_positions: key.clean.clone(),
                ..Decoded::default()
            },
            tags: Vec::new(),
            used_keys: (key.uses.iter())
                .map(|used_as| (key.value.clone(), used_as.clone()))
                .collect(),
        });
        let sessions =
            (orders.logs.iter()).filter(|it| it.values.iter().any(|it| it.used_as.is_some()));
        Self {
            keys: Examiner::of_keys(names.collect(), &Vec::from_iter(keys)),
            logs: orders.logs.iter().map(Log::examiner).collect(),
            sessions: sessions.map(|it| it.name.clone()).collect(),
            rows: orders.rows.clone(),
            snapshots_taken: 0,
        }
    }

    pub fn add_to(&mut self, snapshot: &mut Snapshot, scan: &Scan) {
        if self.keys.searches_clean_memory() {
            let mut rows = scan.rows(&self.keys, Examine::ByTaint).rows;
            // A copy that is older than the key's birth has no taint.
            (rows.iter_mut().filter(|row| !row.tracked)).for_each(mark_found_by_search);
            snapshot.rows.extend(rows);
        }
        let asked = self
            .rows
            .extract_if(.., |(at, _)| *at == self.snapshots_taken);
        for (_, mut row) in asked {
            let range = row.address..row.address + row.length;
            if let Some(contents) = contents_at(scan.machine, Space::Ram, range) {
                let journal = &scan.tracker.recorder.journal;
                row.flows = journal.latest_first(Space::Ram.at(row.address), contents.tags);
            }
            if self.sessions.contains(&row.secret) {
                name_former_holder(&mut row, scan);
            }
            snapshot.rows.push(row);
        }
        self.snapshots_taken += 1;
    }
}

/// Only the write can tell whose a free page was, and the play that made the row did not know the write.
fn name_former_holder(row: &mut Row, scan: &Scan) {
    let journal = &scan.tracker.recorder.journal;
    let write = row.flows.first().and_then(|&it| journal.last_write(it));
    let is_unnamed = row.holder.owner == Some(Owner::Free) && row.holder.pid.is_none();
    let Some(write) = write.filter(|_| is_unnamed) else {
        return;
    };
    let range = row.address..row.address + row.length;
    let pieces = (scan.survey()).holders_since(range, &write, &journal.tenancies);
    if let Some(holder) = pieces.into_iter().flat_map(|it| it.1).next() {
        row.holder = Holder {
            in_program: row.holder.in_program,
            ..holder
        };
        mark_found_by_search(row);
    }
}

#[cfg(test)]
mod tests {
    use linger_taint_engine::residue::Area;

    use super::*;
    use crate::keys::orders::UsedKey;

    /// The second half of the SHA-512 of the key below.
    const PREFIX: &str = "72f5c3d84e86426db728ef3de828ac6dd4332d0a18ae18a09cd0157a809eb518";

    fn finds_prefix(uses: &[&str]) -> bool {
        let key = UsedKey {
            value: Vec::from_iter((0..32).map(|at| (at * 37 + 11) as u8)),
            clean: Vec::new(),
            made_from: "pw".into(),
            uses: uses.iter().map(|&it| it.into()).collect(),
            label: None,
            guest_ns: 0,
            used_by: Vec::new(),
            places: Vec::new(),
        };
        let traced = Traced::new(&Orders {
            stand_in: linger_scenario_format::script::Secret::new("keys", [1; 32]),
            keys: vec![("key".into(), key)],
            logs: Vec::new(),
            places: Vec::new(),
            rows: Vec::new(),
        });
        let bytes = hex::decode(PREFIX).unwrap();
        (traced.keys).finds_clean_material(&Area::of_ram(0, &bytes, &[0; 32]))
    }

    #[test]
    fn the_material_of_a_key_s_later_use_is_looked_for_too() {
        assert!(finds_prefix(&["a MAC key", "an Ed25519 seed"]));
        assert!(!finds_prefix(&["a MAC key"]));
    }
}
