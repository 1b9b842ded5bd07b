//! Reads the pool of bounce buffers, through which DMA passes if a device may not reach the real ones.

use linger_records::State;

use super::Guest;
use crate::PhysAddr;

/// `IO_TLB_SIZE`.
const SLOT_BYTES: u64 = 2048;
/// `INVALID_PHYS_ADDR`, which a slot has as its original address while it stands in for nothing.
const UNUSED: u64 = u64::MAX;

const IN_POOL: [&str; 3] = [
    "io_tlb_mem.defpool.start",
    "io_tlb_mem.defpool.end",
    "io_tlb_mem.defpool.slots",
];
const IN_ITSELF: [&str; 3] = ["io_tlb_mem.start", "io_tlb_mem.end", "io_tlb_mem.slots"];

impl Guest<'_> {
    /// If this byte is in a bounce buffer, gives the state of its slot and the distance to that slot's end.
    pub fn bounce_slot(&self, address: PhysAddr) -> Option<(State, u64)> {
        let pool = self.kernel.optional_address("io_tlb_default_mem")?;
        let [start, end, slots] = match self.kernel.has_field(IN_POOL[0]) {
            true => IN_POOL,
            false => IN_ITSELF,
        };
        let offset = address.0.checked_sub(self.get(pool, start)?)?;
        (address.0 < self.get(pool, end)?).then_some(())?;
        let slot = self.element(
            self.pointer(pool, slots)?,
            "io_tlb_slot",
            offset / SLOT_BYTES,
        )?;
        let state = match self.get(slot, "io_tlb_slot.orig_addr")? {
            UNUSED => State::Freed,
            _ => State::Live,
        };
        Some((state, SLOT_BYTES - offset % SLOT_BYTES))
    }
}
