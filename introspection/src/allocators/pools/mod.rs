//! The allocators that a process may have beside the C library's.
//!
//! The structures of those in `python`, `php`, `go` and `apr` are read when they are needed. Any other
//! is `followed` call by call. `code` says which of them a file has.

mod apr;
mod code;
mod followed;
mod go;
mod php;
mod python;

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use linger_records::State;
use rustc_hash::FxHashMap;

use super::{Block, BlockKind, DataSegment, HeapBlock, Lookup, MAX_SCANNED_PAGES, ProcessMap};
use crate::machine::PAGE_SIZE;
use crate::paging::AddressSpace;
use crate::{CpuState, VirtAddr};
pub(crate) use code::allocators_in;
pub use code::{Adjustment, Allocators, PoolEvent};
pub use followed::FollowedBlocks;

pub(crate) trait Pools {
    fn block_at(&self, address: VirtAddr) -> Lookup;
}

/// What has been seen of one process's allocators while it ran.
#[derive(Clone, Default)]
pub struct HeapHistory {
    pub allocators: Allocators,
    /// The blocks of jemalloc or mimalloc. A child shares its parent's until either changes them.
    pub followed: Rc<FollowedBlocks>,
    /// The blocks of the pools that the scenario declares.
    pub declared: Rc<FollowedBlocks>,
}

/// The histories of the processes, by their ids.
pub type HeapHistories = FxHashMap<u32, HeapHistory>;

/// The pools of one process in a stopped machine.
#[derive(Default)]
pub(crate) struct ProcessPools<'a> {
    history: Option<&'a HeapHistory>,
    apr: Option<apr::AprPools>,
    python: Option<python::PythonPools<'a>>,
    php: Option<php::PhpHeap<'a>>,
    go: Option<go::GoHeap<'a>>,
    /// Whether memory that no block covers may be part of a heap all the same.
    pub may_have_more: bool,
}

impl<'a> ProcessPools<'a> {
    pub fn find(space: AddressSpace<'a>, map: &ProcessMap, history: &'a HeapHistory) -> Self {
        let has = history.allocators;
        let may_be_apr = |it: &&DataSegment| {
            has.apr
                && (it.is_of_program
                    || it
                        .path
                        .as_ref()
                        .is_some_and(|path| path.contains("/libapr-")))
        };
        let apr = (map.data.iter().filter(may_be_apr))
            .find_map(|it| apr::AprPools::find(&space, &it.variables));
        let go_program = map.data.iter().rfind(|it| has.go && it.is_of_program);
        Self {
            history: Some(history),
            may_have_more: has.unknown
                || has.followed
                || has.go
                || has.has_hidden_pool
                || has.apr && apr.is_none(),
            apr,
            python: has.python.then_some(python::PythonPools(space)),
            php: has.php.then_some(php::PhpHeap(space)),
            go: go_program.map(|program| go::GoHeap {
                space,
                variables: program.variables.clone(),
                arenas: OnceCell::new(),
            }),
        }
    }

    /// A pool comes before any that it may take its memory from. Some map all their memory themselves,
    /// and are left out unless the mapping `is_anonymous`.
    pub fn all(&self, is_anonymous: bool) -> impl Iterator<Item = &dyn Pools> {
        let all: [Option<&dyn Pools>; 6] = [
            self.history.map(|it| &*it.declared as _),
            self.apr.as_ref().map(|it| it as _),
            self.python
                .as_ref()
                .filter(|_| is_anonymous)
                .map(|it| it as _),
            self.php.as_ref().filter(|_| is_anonymous).map(|it| it as _),
            self.go.as_ref().filter(|_| is_anonymous).map(|it| it as _),
            self.history.map(|it| &*it.followed as _),
        ];
        all.into_iter().flatten()
    }
}

/// Describes an address for which no header can be read at the last multiple of `alignment`. If that is
/// because its page is in swap, there may be a block all the same.
fn without_header(space: &AddressSpace, address: VirtAddr, alignment: u64) -> Lookup {
    const UNREADABLE: BlockKind = BlockKind::new("page beside swapped-out memory", State::Unknown);
    match space.is_swapped(VirtAddr(address.0 & !(alignment - 1))) {
        true => Lookup::Inside(Block::new(
            address.page()..address.page() + PAGE_SIZE,
            &UNREADABLE,
        )),
        false => Lookup::NOWHERE,
    }
}

/// The aligned words in those pages of a range that are in RAM.
fn words_in<'s>(
    space: &'s AddressSpace,
    range: &Range<VirtAddr>,
) -> impl Iterator<Item = VirtAddr> + use<'s> {
    let pages = (range.start.0..range.end.0)
        .step_by(PAGE_SIZE as usize)
        .take(MAX_SCANNED_PAGES);
    let pages = pages.filter_map(|page| space.array::<{ PAGE_SIZE as usize }>(VirtAddr(page)));
    pages.flat_map(|page| {
        Vec::from_iter(
            page.as_chunks()
                .0
                .iter()
                .map(|&it| VirtAddr(u64::from_le_bytes(it))),
        )
    })
}

/// The blocks that an event is about to free. Gives `None` if they
/// cannot be read.
pub(crate) fn blocks_of(
    space: &AddressSpace,
    cpu: &CpuState,
    event: PoolEvent,
) -> Option<Vec<HeapBlock>> {
    let first = VirtAddr(cpu.registers[CpuState::RDI]);
    match event {
        // The same instructions also serve other lists.
        PoolEvent::PythonFree(push) => {
            let [pool, block] = [push.pool, push.block].map(|it| cpu.registers[usize::from(it)]);
            Some(Vec::from_iter(python::block(space, pool, VirtAddr(block))))
        }
        // With `USE_ZEND_ALLOC=0`, PHP passes its blocks on to the C library.
        PoolEvent::PhpFree | PoolEvent::PhpRealloc => {
            Some(Vec::from_iter(php::block(space, first)))
        }
        PoolEvent::PhpRequestEnds => Some(php::chunks(space, first).unwrap_or_default()),
        PoolEvent::AprPoolFree => apr::contents(space, first),
        PoolEvent::AprBucketFree => Some(vec![apr::bucket(space, first)?]),
        PoolEvent::AprNodesFree => apr::nodes(space, VirtAddr(cpu.registers[CpuState::RSI])),
        PoolEvent::Followed(_)
        | PoolEvent::Adjusted(_)
        | PoolEvent::Declared(_)
        | PoolEvent::GoSweepBegins
        | PoolEvent::GoSweepEnds => None,
    }
}

pub(crate) use go::{extent as go_span_extent, objects as go_objects};
