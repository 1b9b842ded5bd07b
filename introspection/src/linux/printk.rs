//! Reads the kernel's log from its ring buffer (kernel/printk/printk_ringbuffer.c).

use super::Guest;
use crate::{Kernel, PhysAddr, PhysicalMemory, VirtAddr};

/// A descriptor's `state_var` has its state in the top two bits, and its ID in the rest.
const STATE_SHIFT: u32 = 62;
const ID_MASK: u64 = (1 << STATE_SHIFT) - 1;
const RESERVED: u64 = 0;
/// A committed message may still be continued.
const COMMITTED: u64 = 1;
const FINALIZED: u64 = 2;
/// The text follows the ID of its descriptor.
const BLOCK_HEADER_BYTES: u64 = 8;
const MAX_MESSAGES: u64 = 1 << 16;
const MAX_TEXT_BYTES: u64 = 2048;

/// Every member that is read. A kernel that lacks one has no log here, but is otherwise readable.
const MEMBERS: [&str; 12] = [
    HEAD,
    TAIL,
    COUNT_BITS,
    DESCRIPTORS,
    INFOS,
    SIZE_BITS,
    DATA,
    STATE,
    BEGIN,
    NEXT,
    TIME,
    LENGTH,
];
const HEAD: &str = "printk_ringbuffer.desc_ring.head_id.counter";
const TAIL: &str = "printk_ringbuffer.desc_ring.tail_id.counter";
const COUNT_BITS: &str = "printk_ringbuffer.desc_ring.count_bits";
const DESCRIPTORS: &str = "printk_ringbuffer.desc_ring.descs";
const INFOS: &str = "printk_ringbuffer.desc_ring.infos";
const SIZE_BITS: &str = "printk_ringbuffer.text_data_ring.size_bits";
const DATA: &str = "printk_ringbuffer.text_data_ring.data";
const STATE: &str = "prb_desc.state_var.counter";
const BEGIN: &str = "prb_desc.text_blk_lpos.begin";
const NEXT: &str = "prb_desc.text_blk_lpos.next";
const TIME: &str = "printk_info.ts_nsec";
const LENGTH: &str = "printk_info.text_len";

pub enum LogEntry {
    Message {
        /// The time by the kernel's own clock.
        ns: u64,
        /// Where each byte of the text is, so that its tag can be read too.
        text: Vec<PhysAddr>,
    },
    /// This many messages were overwritten before they could be read.
    Lost(u64),
}

/// A position in the kernel's log. The default is its oldest message.
#[derive(Default)]
pub struct KernelLog {
    next_id: Option<u64>,
}

impl KernelLog {
    /// The position after the newest message.
    pub fn at_end(kernel: &Kernel, memory: &dyn PhysicalMemory) -> Self {
        let guest = Guest::new(kernel, memory);
        let head = ring(&guest).and_then(|ring| guest.get(ring, HEAD));
        Self {
            next_id: head.map(|it| it.wrapping_add(1) & ID_MASK),
        }
    }

    /// Gives what is new. `takes_unfinished` includes a last line that may still be continued.
    pub fn read(
        &mut self,
        kernel: &Kernel,
        memory: &dyn PhysicalMemory,
        takes_unfinished: bool,
    ) -> Vec<LogEntry> {
        let mut entries = Vec::new();
        self.read_into(&Guest::new(kernel, memory), takes_unfinished, &mut entries);
        entries
    }

    fn read_into(
        &mut self,
        guest: &Guest,
        takes_unfinished: bool,
        entries: &mut Vec<LogEntry>,
    ) -> Option<()> {
        let ring = ring(guest)?;
        let (end, tail) = (
            guest.get(ring, HEAD)?.wrapping_add(1),
            guest.get(ring, TAIL)?,
        );
        let to_end = |id: u64| end.wrapping_sub(id) & ID_MASK;
        let wanted = to_end(self.next_id.unwrap_or(tail));
        let count = wanted.min(to_end(tail)).min(MAX_MESSAGES);
        entries.extend((wanted > count).then(|| LogEntry::Lost(wanted - count)));
        let index_mask = 1u64.checked_shl(guest.get(ring, COUNT_BITS)? as u32)? - 1;
        for left in (1..=count).rev() {
            let id = end.wrapping_sub(left) & ID_MASK;
            self.next_id = Some(id);
            let element =
                |array, name| guest.element(guest.pointer(ring, array)?, name, id & index_mask);
            let descriptor = element(DESCRIPTORS, "prb_desc")?;
            let word = guest.get(descriptor, STATE)?;
            let state = (word & ID_MASK == id).then_some(word >> STATE_SHIFT);
            match state {
                None | Some(RESERVED) if left == 1 || !takes_unfinished => return None,
                Some(COMMITTED) if left == 1 && !takes_unfinished => return None,
                Some(COMMITTED | FINALIZED) => {
                    entries.extend(
                        element(INFOS, "printk_info")
                            .and_then(|info| message(guest, ring, descriptor, info)),
                    );
                }
                _ => {}
            }
        }
        self.next_id = Some(end & ID_MASK);
        Some(())
    }
}

fn ring(guest: &Guest) -> Option<VirtAddr> {
    MEMBERS
        .iter()
        .all(|it| guest.kernel.has_field(it))
        .then_some(())?;
    guest.follow(guest.kernel.optional_address("prb")?)
}

fn message(
    guest: &Guest,
    ring: VirtAddr,
    descriptor: VirtAddr,
    info: VirtAddr,
) -> Option<LogEntry> {
    let (begin, next) = (guest.get(descriptor, BEGIN)?, guest.get(descriptor, NEXT)?);
    let size = 1u64.checked_shl(guest.get(ring, SIZE_BITS)? as u32)?;
    // An odd position marks a message without text. A block that would cross the ring's end lies at its start.
    let length = if begin & 1 == 0 {
        guest.get(info, LENGTH)?
    } else {
        0
    };
    let block_bytes = (BLOCK_HEADER_BYTES + length).next_multiple_of(8);
    let is_wrapped = next.wrapping_sub(begin) > block_bytes && begin / size != next / size;
    let start = guest.pointer(ring, DATA)? + if is_wrapped { 0 } else { begin % size };
    let text =
        (0..length.min(MAX_TEXT_BYTES)).map(|at| guest.physical(start + BLOCK_HEADER_BYTES + at));
    Some(LogEntry::Message {
        ns: guest.get(info, TIME)?,
        text: text.collect::<Option<_>>()?,
    })
}
