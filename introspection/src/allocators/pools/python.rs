//! CPython's allocator for objects of up to 512 bytes (Objects/obmalloc.c), since Python 3.10.

use linger_records::State;

use super::{Pools, without_header};
use crate::VirtAddr;
use crate::allocators::{Block, BlockKind, HeapBlock, Lookup};
use crate::bytes::Bytes;
use crate::linux::collections::chain;
use crate::paging::AddressSpace;

const POOL_SIZE: u64 = 16 << 10;
const HEADER_SIZE: u64 = 48;
/// Where a pool's header has the first of its free blocks.
const FREE_LIST: u8 = 8;
const ALIGNMENT: u64 = 16;
const LARGEST_BLOCK: u64 = 512;
/// The three instructions that free a block lie within this many bytes.
const WINDOW: usize = 40;

const IN_USE: BlockKind = BlockKind::new("Python block", State::Live);
const FREE: BlockKind = BlockKind::new("free Python block", State::Freed);
const DOUBTFUL: BlockKind = BlockKind::new("Python block", State::Unknown);

struct Pool {
    start: VirtAddr,
    block_size: u64,
    in_use: u64,
    first_free: u64,
    /// No block from this offset on has been handed out since the pool got its size.
    unused_from: u64,
}

impl Pool {
    fn around(space: &AddressSpace, address: VirtAddr) -> Option<Self> {
        let start = VirtAddr(address.0 & !(POOL_SIZE - 1));
        let header: [u8; HEADER_SIZE as usize] = space.array(start)?;
        let number = |offset| header.u32_at(offset).map(u64::from);
        let (block_size, unused_from) = ((number(36)? + 1) * ALIGNMENT, number(40)?);
        let is_consistent = block_size <= LARGEST_BLOCK
            && number(44)? + block_size == POOL_SIZE
            && (HEADER_SIZE..=POOL_SIZE).contains(&unused_from)
            && (unused_from - HEADER_SIZE).is_multiple_of(block_size);
        is_consistent.then_some(Self {
            start,
            block_size,
            in_use: number(0)?,
            first_free: header.u64_at(FREE_LIST.into())?,
            unused_from,
        })
    }

    fn block_around(&self, address: VirtAddr) -> Option<VirtAddr> {
        let offset = (address - self.start).checked_sub(HEADER_SIZE)?;
        (address - self.start < POOL_SIZE).then(|| address - offset % self.block_size)
    }

    fn kind_of(&self, space: &AddressSpace, block: VirtAddr) -> &'static BlockKind {
        let free = chain(self.first_free, 0, |link| {
            (self.block_around(VirtAddr(link))?.0 == link).then(|| space.word(VirtAddr(link)))?
        });
        let handed_out = (self.unused_from - HEADER_SIZE) / self.block_size;
        match free {
            _ if self.in_use == 0 || block - self.start >= self.unused_from => &FREE,
            Some(free) if free.contains(&block.0) => &FREE,
            Some(free) if free.len() as u64 + self.in_use == handed_out => &IN_USE,
            _ => &DOUBTFUL,
        }
    }
}

pub(super) struct PythonPools<'a>(pub AddressSpace<'a>);

impl Pools for PythonPools<'_> {
    fn block_at(&self, address: VirtAddr) -> Lookup {
        let Some(pool) = Pool::around(&self.0, address) else {
            return without_header(&self.0, address, POOL_SIZE);
        };
        let Some(pointer) = pool.block_around(address) else {
            let next = Some(pool.start + HEADER_SIZE);
            return Lookup::Outside { next };
        };
        let end = (pointer + pool.block_size).min(pool.start + POOL_SIZE);
        Lookup::Inside(Block::new(pointer..end, pool.kind_of(&self.0, pointer)))
    }
}

/// The block at `pointer`, if that is in the pool whose header is at `pool`.
pub(super) fn block(space: &AddressSpace, pool: u64, pointer: VirtAddr) -> Option<HeapBlock> {
    (pointer.0 & !(POOL_SIZE - 1) == pool).then_some(())?;
    let pool = Pool::around(space, pointer)?;
    (pool.block_around(pointer)? == pointer)
        .then(|| HeapBlock::new(pointer..pointer + pool.block_size))
}

/// An instruction that links a block into a free list. Its registers are given by their encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FreeListPush {
    pub(super) pool: u8,
    pub(super) block: u8,
}

/// Encodes a 64-bit `mov` between `register` and the word at `base + offset`.
fn mov(opcode: u8, register: u8, base: u8, offset: u8) -> Vec<u8> {
    let has_offset = offset != 0 || base & 7 == 5;
    let operands = u8::from(has_offset) << 6 | (register & 7) << 3 | base & 7;
    let mut code = vec![0x48 | register >> 3 << 2 | base >> 3, opcode, operands];
    code.extend((base & 7 == 4).then_some(0x24));
    code.extend(has_offset.then_some(offset));
    code
}

/// Finds the places where code does `next = pool->freeblock; *block = next; pool->freeblock = block`,
/// and gives the offset of the second instruction of each.
///
/// No function can be watched instead, since an optimised Python has some fifty inlined copies of it.
pub(super) fn free_list_pushes(code: &[u8]) -> Vec<(usize, FreeListPush)> {
    const LOAD: u8 = 0x8b;
    const STORE: u8 = 0x89;
    // Gives the register and the base of the `mov` at an offset.
    let decode = |at: usize, opcode: u8, offset: u8| {
        let [prefix, found, operands] = code.array_at(at)?;
        let has_form = found == opcode && prefix & 0xfa == 0x48 && operands < 0x80;
        has_form.then_some(())?;
        let register = (prefix & 4) << 1 | operands >> 3 & 7;
        let base = (prefix & 1) << 3 | operands & 7;
        (code[at..].starts_with(&mov(opcode, register, base, offset))).then_some((register, base))
    };
    let push_at = |start: usize| {
        let (next, pool) = decode(start, LOAD, FREE_LIST)?;
        (start..start + WINDOW).find_map(|at| {
            let (_, block) = decode(at, STORE, 0).filter(|it| it.0 == next)?;
            let is_last = |at| decode(at, STORE, FREE_LIST) == Some((block, pool));
            ((at..start + WINDOW).any(is_last)).then_some((at, FreeListPush { pool, block }))
        })
    };
    let loads = memchr::memchr_iter(LOAD, code).filter_map(|at| at.checked_sub(1));
    let has_offset = |&at: &usize| code[at..].iter().skip(3).take(2).any(|&it| it == FREE_LIST);
    loads.filter(has_offset).filter_map(push_at).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_push_onto_one_list_is_found() {
        // mov rcx, [r12 + 8]; mov [rbp], rcx; mov esi, [r12]; mov [r12 + 8], rbp
        let mut code = *b"\x49\x8b\x4c\x24\x08\x48\x89\x4d\0\x41\x8b\x34\x24\x49\x89\x6c\x24\x08";
        let push = FreeListPush { pool: 12, block: 5 };
        assert_eq!(free_list_pushes(&code), [(5, push)]);
        code[17] = 16;
        assert_eq!(free_list_pushes(&code), []);
    }
}
