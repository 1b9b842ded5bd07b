//! The rows of the tracing play: those of the keys, and those that earlier plays left without a writer.

use linger_journal::Space;
use linger_material::Subject;
use linger_records::{Decoded, Row, Snapshot};
use linger_taint_engine::residue::Examiner;

use super::scan::{Examine, Scan, mark_found_by_search};
use super::scope::contents_at;
use crate::keys::orders::Orders;

pub struct Traced {
    pub keys: Examiner,
    /// There is one for each of the guest's logs.
    pub logs: Vec<Examiner>,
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
            used_keys: vec![(key.value.clone(), key.used_as.clone())],
        });
        let logs = orders.logs.iter();
        Self {
            keys: Examiner::of_keys(names.collect(), &Vec::from_iter(keys)),
            logs: Vec::from_iter(logs.map(|it| Examiner::watching_each(&it.name, &it.values))),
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
            snapshot.rows.push(row);
        }
        self.snapshots_taken += 1;
    }
}
