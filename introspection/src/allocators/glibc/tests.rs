//! The offsets here are those of glibc 2.41, written out so that they also check `layout`.

use linger_records::State::{self, Freed, Live, Unknown};

use crate::VirtAddr;
use crate::allocators::{DataSegment, Heap, Lookup, ProcessMap, looks_like_heap, usable_size};
use crate::testing::PageTables;

const LIBC_DATA: u64 = 0x7f00_0000_0000;
const MAIN_ARENA: u64 = LIBC_DATA + 0xac0;
const MAIN_HEAP: u64 = 0x5555_0000_0000;
const THREAD_HEAP: u64 = 0x7e00_0400_0000;
const THREAD_ARENA: u64 = THREAD_HEAP + 48;
const HEAP_SIZE: u64 = 0x4000;

const FAST_BINS: u64 = 16;
const TOP: u64 = 96;
const LAST_BIN: u64 = 2128;
const NEXT: u64 = 2160;
const SYSTEM_MEMORY: u64 = 2184;
/// The first allocation of the main heap is the main thread's cache.
const TCACHE: u64 = MAIN_HEAP + 16;

struct Process(PageTables);

impl Process {
    fn new() -> Self {
        let mut process = Self(PageTables::new(4));
        for start in [LIBC_DATA, MAIN_HEAP, THREAD_HEAP] {
            let pages = (start..start + HEAP_SIZE).step_by(4096);
            pages.for_each(|page| process.set(page, 0));
        }
        process.set(MAIN_ARENA + LAST_BIN, MAIN_ARENA + LAST_BIN - 16);
        process.set(MAIN_ARENA + NEXT, MAIN_ARENA);
        process.set(MAIN_ARENA + SYSTEM_MEMORY, HEAP_SIZE);
        process.set(MAIN_ARENA + TOP, MAIN_HEAP);
        process.set(MAIN_HEAP + 8, HEAP_SIZE | 1);
        process.allocate(MAIN_ARENA, 0x290);
        process
    }

    fn set(&mut self, address: u64, word: u64) {
        self.0.set_word(address, word);
    }

    fn add_thread_arena(&mut self) {
        let first_chunk = THREAD_HEAP + 0x8d0;
        self.set(THREAD_HEAP, THREAD_ARENA);
        self.set(THREAD_HEAP + 16, HEAP_SIZE);
        self.set(THREAD_ARENA + TOP, first_chunk);
        self.set(first_chunk + 8, (HEAP_SIZE - 0x8d0) | 1);
        self.set(THREAD_ARENA + NEXT, MAIN_ARENA);
        self.set(MAIN_ARENA + NEXT, THREAD_ARENA);
    }

    /// Splits a chunk of `size` bytes off the top, and returns the program's pointer to it.
    fn allocate(&mut self, arena: u64, size: u64) -> u64 {
        let top = self.0.word(arena + TOP);
        self.set(top + size + 8, self.0.word(top + 8) - size);
        self.set(top + 8, size | 1);
        self.set(arena + TOP, top + size);
        top + 16
    }

    fn malloc<const N: usize>(&mut self, sizes: [u64; N]) -> [u64; N] {
        sizes.map(|size| self.allocate(MAIN_ARENA, size))
    }

    fn size(&self, pointer: u64) -> u64 {
        self.0.word(pointer - 8) & !7
    }

    fn link(&mut self, pointer: u64, next: u64) {
        self.set(pointer, next ^ pointer >> 12);
    }

    fn free_to_tcache(&mut self, pointer: u64) {
        let bin = (self.size(pointer) - 32) / 16;
        let (counts, head) = (TCACHE + bin / 4 * 8, TCACHE + 128 + 8 * bin);
        self.link(pointer, self.0.word(head));
        self.set(head, pointer);
        self.set(counts, self.0.word(counts) + (1 << (bin % 4 * 16)));
    }

    fn free_to_fast_bin(&mut self, arena: u64, pointer: u64) {
        let head = arena + FAST_BINS + (self.size(pointer) - 32) / 2;
        self.link(pointer, self.0.word(head));
        self.set(head, pointer - 16);
    }

    fn free_to_bin(&mut self, pointer: u64) {
        let size = self.size(pointer);
        self.set(pointer + size - 16, size);
        self.set(pointer + size - 8, self.size(pointer + size));
    }

    fn heap_with(&self, path: &str, is_of_program: bool) -> Option<Heap<'_>> {
        let data = DataSegment {
            extent: VirtAddr(LIBC_DATA)..VirtAddr(LIBC_DATA + HEAP_SIZE),
            variables: VirtAddr(0)..VirtAddr(0),
            path: Some(path.into()),
            is_of_program,
        };
        let (data, brk) = (vec![data], VirtAddr(0)..VirtAddr(0));
        Heap::find(self.0.space(), &ProcessMap { data, brk })
    }

    fn heap(&self) -> Heap<'_> {
        self.heap_with("/usr/lib/libc.so.6", false).unwrap()
    }

    fn kind(&self, address: u64) -> Option<(&'static str, State)> {
        match self.heap().arena_block_at(VirtAddr(address)) {
            Lookup::Inside(block) => Some((block.kind.name, block.kind.state)),
            Lookup::Outside { .. } => None,
        }
    }

    fn states<const N: usize>(&self, pointers: [u64; N]) -> [State; N] {
        pointers.map(|pointer| self.kind(pointer).unwrap().1)
    }
}

#[test]
fn each_kind_of_chunk_is_recognised() {
    let mut process = Process::new();
    let [cached, also_cached, fast, also_fast, binned, live] =
        process.malloc([48, 48, 48, 48, 2048, 48]);
    process.free_to_tcache(cached);
    process.free_to_tcache(also_cached);
    process.free_to_fast_bin(MAIN_ARENA, fast);
    process.free_to_fast_bin(MAIN_ARENA, also_fast);
    process.free_to_bin(binned);
    for (pointer, kind) in [
        (cached, ("tcache chunk", Freed)),
        (also_cached, ("tcache chunk", Freed)),
        (fast, ("fast-bin chunk", Freed)),
        (also_fast, ("fast-bin chunk", Freed)),
        (binned, ("binned chunk", Freed)),
        (live, ("chunk", Live)),
        (MAIN_HEAP + HEAP_SIZE - 1, ("top chunk", Freed)),
    ] {
        assert_eq!(process.kind(pointer), Some(kind));
    }
    assert_eq!(process.kind(MAIN_HEAP + HEAP_SIZE), None);
}

#[test]
fn a_chunk_reaches_from_its_size_word_to_its_last_usable_byte() {
    let mut process = Process::new();
    let [first, freed, _] = process.malloc([48; 3]);
    process.free_to_tcache(freed);
    assert_eq!(usable_size(&process.0.space(), VirtAddr(first)), Some(40));
    let edges = [first + 39, first + 40, freed + 39, freed + 40];
    assert_eq!(process.states(edges), [Live, Freed, Freed, Live]);
}

#[test]
fn a_pointer_that_malloc_cannot_have_returned_has_no_size() {
    let process = Process::new();
    for pointer in [0, 0x1000, TCACHE + 64] {
        assert_eq!(usable_size(&process.0.space(), VirtAddr(pointer)), None);
    }
}

#[test]
fn the_arena_is_sought_only_in_libc_and_in_the_program() {
    let mut process = Process::new();
    assert!(process.heap_with("/usr/bin/static", true).is_some());
    assert!(process.heap_with("/usr/lib/libcrypto.so", false).is_none());
    process.set(MAIN_ARENA + NEXT, MAIN_HEAP);
    assert!(process.heap_with("/usr/bin/static", true).is_none());
}

#[test]
fn a_table_that_looks_like_a_newer_glibcs_cache_casts_no_doubt() {
    let mut process = Process::new();
    let [table, live] = process.malloc([768, 48]);
    // Every bin has room for seven, but that of `live` links to nowhere.
    (0..19).for_each(|word| process.set(table + 8 * word, 0x0007_0007_0007_0007));
    process.set(table + 152 + 8, 0x1000);
    assert_eq!(process.states([live]), [Live]);
}

#[test]
fn a_corrupt_free_list_makes_chunks_of_its_size_unknown() {
    let frees: [fn(&mut Process, u64); 2] = [Process::free_to_tcache, |process, pointer| {
        process.free_to_fast_bin(MAIN_ARENA, pointer);
    }];
    for (free, bias) in frees.into_iter().zip([0, 16]) {
        for case in 0..4 {
            let mut process = Process::new();
            let [last, first, live, other_size] = process.malloc([48, 48, 48, 64]);
            free(&mut process, last);
            free(&mut process, first);
            let chunks = [first, last, live, other_size];
            assert_eq!(process.states(chunks), [Freed, Freed, Live, Live]);
            // A loop, a chunk of the wrong size, the middle of a chunk, and unmapped memory.
            process.link(last, [first, other_size, live + 16, 0x1000][case] - bias);
            assert_eq!(process.states(chunks), [Unknown, Unknown, Unknown, Live]);
        }
    }
}

#[test]
fn a_tcache_bin_whose_count_is_wrong_is_not_believed() {
    let mut process = Process::new();
    let [freed] = process.malloc([32]);
    process.free_to_tcache(freed);
    process.set(TCACHE, 2);
    assert_eq!(process.states([freed]), [Unknown]);
}

#[test]
fn a_free_chunk_whose_two_sizes_differ_is_unknown() {
    let mut process = Process::new();
    let [freed, next] = process.malloc([2048, 32]);
    process.free_to_bin(freed);
    process.set(next - 16, 1024);
    assert_eq!(process.states([freed, next]), [Unknown, Live]);
}

#[test]
fn a_heap_with_a_corrupt_size_has_no_chunks_but_other_heaps_keep_theirs() {
    for size in [0, 16, 56, HEAP_SIZE, u64::MAX] {
        let mut process = Process::new();
        process.add_thread_arena();
        let [before, corrupt] = process.malloc([48, 48]);
        let elsewhere = process.allocate(THREAD_ARENA, 2048);
        process.set(corrupt - 8, size | 1);
        assert_eq!(process.kind(before), None, "{size}");
        assert_eq!(process.states([elsewhere]), [Live]);
    }
}

#[test]
fn a_thread_arena_has_its_own_heap_and_fast_bins() {
    let mut process = Process::new();
    process.add_thread_arena();
    let [fast, live] = [32; 2].map(|size| process.allocate(THREAD_ARENA, size));
    process.free_to_fast_bin(THREAD_ARENA, fast);
    assert_eq!(process.states([fast, live]), [Freed, Live]);
    let is_in_arena = |address| process.heap().is_in_mapped_arena(VirtAddr(address));
    let addresses = [live, THREAD_HEAP + HEAP_SIZE, TCACHE];
    assert_eq!(addresses.map(is_in_arena), [true, false, false]);

    // The list of the arena's heaps is made to loop.
    process.set(THREAD_HEAP + 8, THREAD_HEAP);
    assert_eq!(process.kind(live), None);
}

#[test]
fn mmapped_chunks_are_found_in_a_merged_mapping() {
    let page = |number: u64| VirtAddr(0x7d00_0000_0000 + number * 4096);
    let mapping = page(0)..page(6);
    let mut process = Process::new();
    // The last of these claims to reach past the end of the mapping.
    for (start, pages) in [(0, 2), (3, 2), (5, 2)] {
        process.set(page(start).0 + 8, (pages * 4096) | 2);
    }
    let (heap, space) = (process.heap(), process.0.space());
    let at = |address| heap.mmapped_block_at(&mapping, address);
    assert!(matches!(at(page(4)), Lookup::Inside(block) if block.pointer == page(3) + 16));
    let next = Some(page(3) + 8);
    assert_eq!(at(page(2)), Lookup::Outside { next });
    assert_eq!(at(page(5) + 16), Lookup::Outside { next: None });
    assert_eq!(usable_size(&space, page(0) + 16), Some(8192 - 16));
    assert!(looks_like_heap(&space, &mapping, page(1)));
    assert!(!looks_like_heap(&space, &mapping, page(2)));
}
