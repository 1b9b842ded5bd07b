//! Reads the heap of the HotSpot JVM: which space holds a byte, and whether that byte is in the
//! allocated part of the space.

mod tables;

use std::ops::Range;

pub use tables::{Tables, Types};

use linger_records::Region;

use crate::VirtAddr;

const MAX_THREADS: u32 = 1 << 16;
const WORD: u64 = 8;
const G1_REGION_KINDS: [(&str, Region); 6] = [
    ("HeapRegionType::FreeTag", Region::G1Free),
    ("HeapRegionType::EdenTag", Region::G1Eden),
    ("HeapRegionType::SurvTag", Region::G1Survivor),
    ("HeapRegionType::OldMask", Region::G1Old),
    ("HeapRegionType::StartsHumongousTag", Region::G1Humongous),
    ("HeapRegionType::ContinuesHumongousTag", Region::G1Humongous),
];

pub struct JavaHeap<'a> {
    tables: Tables<'a>,
    /// The `CollectedHeap`.
    heap: VirtAddr,
    pub extent: Range<VirtAddr>,
    /// The unused parts of the thread-local allocation buffers (TLABs), in order of address.
    unused_buffers: Vec<Range<VirtAddr>>,
}

/// One of Serial's spaces, or one of G1's regions. It is filled from the bottom up to `top`.
pub struct Space {
    pub region: Region,
    pub name: String,
    pub extent: Range<VirtAddr>,
    pub top: VirtAddr,
}

impl<'a> JavaHeap<'a> {
    /// Returns `None` if the JVM has not yet created its heap.
    pub fn new(tables: Tables<'a>) -> Option<Self> {
        let heap = tables.global("Universe::_collectedHeap")?;
        let reserved = tables.member(heap, "CollectedHeap::_reserved")?;
        let start = tables.get(reserved, "MemRegion::_start")?;
        let words = tables.get(reserved, "MemRegion::_word_size")?.0;
        Some(Self {
            heap,
            extent: start..start + words.checked_mul(WORD)?,
            unused_buffers: unused_buffers(&tables).unwrap_or_default(),
            tables,
        })
    }

    /// Whether a garbage collection is under way. Objects are being moved then, so a space's top
    /// does not show which bytes are in use.
    pub fn is_collecting(&self) -> bool {
        let names = [
            "CollectedHeap::_is_stw_gc_active",
            "CollectedHeap::_is_gc_active",
        ];
        let flag = (names.iter()).find_map(|name| self.tables.member(self.heap, name));
        flag.and_then(|flag| self.tables.bytes(flag)) != Some([0])
    }

    /// The first unused part of a TLAB that ends after `address`.
    pub fn next_unused_buffer(&self, address: VirtAddr) -> Option<&Range<VirtAddr>> {
        let buffers = &self.unused_buffers;
        buffers.get(buffers.partition_point(|it| it.end <= address))
    }

    /// The space that holds `address`. Only the Serial and G1 collectors are understood.
    pub fn space_at(&self, address: VirtAddr) -> Option<Space> {
        let is_it = |space: &Space| space.extent.contains(&address);
        if self.tables.is_on("UseSerialGC") {
            self.serial_spaces()?.into_iter().flatten().find(is_it)
        } else if self.tables.is_on("UseG1GC") {
            self.g1_region(address).filter(is_it)
        } else {
            None
        }
    }

    fn serial_spaces(&self) -> Option<[Option<Space>; 4]> {
        let get = |object, field| self.tables.get(object, field);
        let young = get(self.heap, "GenCollectedHeap::_young_gen")?;
        let old = get(self.heap, "GenCollectedHeap::_old_gen")?;
        let spaces = [
            (young, "DefNewGeneration::_eden_space", Region::Eden, "eden"),
            (
                young,
                "DefNewGeneration::_from_space",
                Region::Survivor,
                "from",
            ),
            (young, "DefNewGeneration::_to_space", Region::Survivor, "to"),
            (old, "TenuredGeneration::_the_space", Region::Old, "tenured"),
        ];
        Some(spaces.map(|(generation, field, region, name)| {
            let space = get(generation, field)?;
            Some(Space {
                region,
                name: format!("the {name} space"),
                extent: get(space, "Space::_bottom")?..get(space, "Space::_end")?,
                top: get(space, "ContiguousSpace::_top")?,
            })
        }))
    }

    fn g1_region(&self, address: VirtAddr) -> Option<Space> {
        let tables = &self.tables;
        let manager = tables.member(self.heap, "G1CollectedHeap::_hrm")?;
        let table = tables.member(manager, "HeapRegionManager::_regions")?;
        let size = tables.global("HeapRegion::GrainBytes")?.0;
        let index = (address - self.extent.start).checked_div(size)?;
        let slot = tables.get(table, "G1HeapRegionTable::_base")? + index.checked_mul(WORD)?;
        let region = VirtAddr(tables.space.word(slot)?);
        let kind = tables.member(region, "HeapRegion::_type")?;
        let tag = tables.get_u32(kind, "HeapRegionType::_tag")?;
        let mut kinds = G1_REGION_KINDS.iter();
        let get = |field| tables.get(region, field);
        Some(Space {
            region: kinds
                .find(|it| tables.constant(it.0) == Some(tag))?
                .1
                .clone(),
            name: format!("region {index}"),
            extent: get("HeapRegion::_bottom")?..get("HeapRegion::_end")?,
            top: get("HeapRegion::_top")?,
        })
    }
}

fn unused_buffers(tables: &Tables) -> Option<Vec<Range<VirtAddr>>> {
    let list = tables.global("ThreadsSMRSupport::_java_thread_list")?;
    let threads = tables.get(list, "ThreadsList::_threads")?;
    let count = tables.get_u32(list, "ThreadsList::_length")?;
    let buffers = (0..count.min(MAX_THREADS)).filter_map(|index| {
        let thread = tables.space.word(threads + u64::from(index) * WORD)?;
        let buffer = tables.member(VirtAddr(thread), "Thread::_tlab")?;
        let top = tables.get(buffer, "ThreadLocalAllocBuffer::_top")?;
        let end = tables.get(buffer, "ThreadLocalAllocBuffer::_end")?;
        (top.0 != 0 && top < end).then_some(top..end)
    });
    let mut buffers = Vec::from_iter(buffers);
    buffers.sort_unstable_by_key(|it| it.end);
    Some(buffers)
}
