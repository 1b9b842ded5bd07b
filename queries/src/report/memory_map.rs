//! Draws physical memory as one strip for each snapshot.

use std::collections::BTreeMap;

use linger_records::Medium;

use super::colour;
use super::ids::RowIds;
use crate::error::Result;
use crate::store::{Run, Store};

/// A mark is exactly one cell wide, so that it covers no other. More cells would be too thin to hit.
const CELLS: u64 = 128;
pub const CELL_PERCENT: f64 = 100.0 / CELLS as f64;
const MIB: u64 = 1 << 20;

pub struct MemoryMap {
    pub strips: Vec<(String, Vec<Cell>)>,
    pub size_mib: u64,
}

/// The recoverable bytes, or the other tainted ones, in one stretch of memory.
#[derive(Default)]
pub struct Cell {
    pub left_percent: f64,
    pub is_recoverable: bool,
    pub bytes: u64,
    pub rows: RowIds,
    /// This field and the next describe the cell's row that exposes most of a secret.
    pub kind: &'static str,
    pub address: u64,
}

impl MemoryMap {
    pub fn read(store: &Store, run: &Run, snapshots: &[(String, u64)]) -> Result<Self> {
        let rows = snapshots.iter().map(|(name, _)| store.ram_rows(run, name));
        let rows = rows.collect::<Result<Vec<_>>>()?;
        // A large guest has a hole below 4 GiB, so its highest address exceeds its memory size.
        let ends = rows
            .iter()
            .flatten()
            .map(|row| (row.address + row.length).div_ceil(MIB));
        let size_mib = ends.fold(run.memory_mib, u64::max);
        let cell_bytes = size_mib * MIB / CELLS;

        let strips = snapshots.iter().zip(rows).map(|((name, _), rows)| {
            let mut cells = BTreeMap::<_, Cell>::new();
            for row in rows {
                let (address, end) = (row.address, row.address + row.length);
                for index in address / cell_bytes..end.div_ceil(cell_bytes) {
                    let bytes = end.min((index + 1) * cell_bytes) - address.max(index * cell_bytes);
                    let cell = cells.entry((row.recoverable, index)).or_default();
                    cell.left_percent = CELL_PERCENT * index as f64;
                    cell.is_recoverable = row.recoverable;
                    cell.bytes += bytes;
                    cell.rows.add([row.id]);
                    cell.kind = colour::of(Medium::Ram, row.owner);
                    cell.address = address;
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
