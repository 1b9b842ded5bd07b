//! Physical memory as one strip for each snapshot.

use std::collections::BTreeMap;

use super::kind_of_owner;
use crate::error::Result;
use crate::runs::Run;
use crate::store::{Store, collect};

const CELLS: u64 = 512;
const MIB: u64 = 1 << 20;

/// Its id, address and length, whether it is readable, and its owner.
type RamRow = (i64, u64, u64, bool, String);

pub struct MemoryMap {
    pub strips: Vec<(String, Vec<Cell>)>,
    pub size_mib: u64,
}

/// The readable bytes, or the other tainted ones, in one stretch of memory.
#[derive(Default)]
pub struct Cell {
    pub left_percent: f64,
    pub is_readable: bool,
    pub bytes: u64,
    /// These are of the row that gives most away.
    pub kind: &'static str,
    pub row: i64,
    pub address: u64,
}

impl MemoryMap {
    pub fn read(store: &Store, run: &Run, snapshots: &[(String, u64)]) -> Result<Self> {
        let sql = include_str!("../../sql/read/report_ram.sql");
        let rows = snapshots.iter().map(|(name, _)| {
            collect(&store.connection, sql, [&run.name, name], |row| {
                row.try_into()
            })
        });
        let rows: Vec<Vec<RamRow>> = rows.collect::<rusqlite::Result<_>>()?;
        // A large guest has a hole under 4 GiB, and so addresses above its size.
        let ends = rows
            .iter()
            .flatten()
            .map(|row| (row.1 + row.2).div_ceil(MIB));
        let size_mib = ends.fold(run.memory_mib, u64::max);
        let cell_bytes = size_mib * MIB / CELLS;

        let strips = snapshots.iter().zip(rows).map(|((name, _), rows)| {
            let mut cells = BTreeMap::<_, Cell>::new();
            for (row, address, length, is_readable, owner) in rows {
                let end = address + length;
                for index in address / cell_bytes..end.div_ceil(cell_bytes) {
                    let bytes = end.min((index + 1) * cell_bytes) - address.max(index * cell_bytes);
                    let cell = cells.entry((is_readable, index)).or_default();
                    *cell = Cell {
                        left_percent: 100.0 * index as f64 / CELLS as f64,
                        is_readable,
                        bytes: cell.bytes + bytes,
                        kind: kind_of_owner(&owner),
                        row,
                        address,
                    };
                }
            }
            (name.clone(), cells.into_values().collect())
        });
        Ok(Self {
            strips: strips.collect(),
            size_mib,
        })
    }
}
