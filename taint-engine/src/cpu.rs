//! Access to the guest CPU's registers and their tags.
//!
//! QEMU keeps a CPU's state in a C struct, and generated code reaches it through a pointer called
//! `env`. The engine treats that memory as plain bytes, and [`Layout`] gives the offsets:
//!
//! ```text
//! env                env + shadow             env + slots
//! | QEMU's state ... | a tag for each byte ... | slots |
//! ```

use std::ops::Range;

pub const RAX: u32 = 0;
pub const RCX: u32 = 1;
pub const RDX: u32 = 2;
pub const RBX: u32 = 3;
pub const RSP: u32 = 4;
pub const R11: u32 = 11;

pub const X87_BYTES: usize = 10;
const X87_STRIDE: u32 = 16;
const VECTOR_STRIDE: u32 = 64;

/// Slots are 64-bit words through which generated code and the engine exchange values and tags.
/// These constants are their indices.
pub mod slot {
    /// The tags of a memory access, of port I/O, or of a model's result. A 16-byte access also uses
    /// the next slot.
    pub const TAGS: u32 = 0;
    /// During port I/O, this holds 1 for `out` and 0 for `in`.
    pub const PORT_IS_OUT: u32 = 1;
    /// The first of the slots for a model's scalar arguments. Each takes two: a value and its tags.
    pub const ARGUMENTS: u32 = 2;
    /// During port I/O, this holds the number of the access's [`crate::flows::Route`].
    pub const PORT_ROUTE: u32 = 8;
    /// During port I/O, this holds the instruction's address as TCG recorded it.
    pub const PORT_PC: u32 = 9;
    /// The first of the slots that hold an origin for each member of a
    /// [`crate::flows::RegisterSet`].
    pub const ORIGINS: u32 = 10;
    pub const COUNT: u32 = ORIGINS + crate::flows::RegisterSet::COUNT;
}

/// Offsets from `env`, which QEMU supplies. Most are named after fields of its `CPUX86State`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Layout {
    /// The distance from any byte of the state to its tag.
    pub shadow: u32,
    pub slots: u32,
    pub regs: u32,
    pub hflags: u32,
    pub cr3: u32,
    pub gs_base: u32,
    pub kernel_gs_base: u32,
    pub xcr0: u32,
    /// The number of the x87 register that is the top of the stack.
    pub fpstt: u32,
    pub fpregs: u32,
    /// QEMU's scratch operand for x87 instructions. `xmm_t0` and `mmx_t0` are those for vectors.
    pub ft0: u32,
    pub xmm_regs: u32,
    pub xmm_t0: u32,
    pub mmx_t0: u32,
}

impl Layout {
    /// Returns the total size of the state, its shadow and the slots.
    pub fn size(&self) -> usize {
        self.slot(slot::COUNT) as usize
    }

    pub fn slot(&self, index: u32) -> u32 {
        self.slots + 8 * index
    }

    pub fn general(&self, number: u32) -> u32 {
        self.regs + 8 * number
    }

    pub fn vector(&self, number: u32) -> u32 {
        self.xmm_regs + VECTOR_STRIDE * number
    }

    /// Returns the offset of an x87 register by its physical number, which is also its MMX number.
    pub fn x87(&self, number: u32) -> u32 {
        self.fpregs + X87_STRIDE * (number & 7)
    }

    pub fn is_general(&self, offset: u32) -> bool {
        (self.general(0)..self.general(16)).contains(&offset)
    }

    /// Returns the number of the vector register that contains `offset`.
    pub fn vector_at(&self, offset: u32) -> Option<u32> {
        Some(offset.checked_sub(self.xmm_regs)? / VECTOR_STRIDE).filter(|&number| number < 16)
    }

    pub fn is_x87(&self, offset: u32) -> bool {
        (self.fpregs..self.fpregs + 8 * X87_STRIDE).contains(&offset)
    }

    /// Returns true if the state at `offset` can be tainted. The flags, the stack pointer, the
    /// program counter and the system registers never are.
    pub fn holds_data(&self, offset: u32) -> bool {
        let within = |start: u32, size: u32| (start..start + size).contains(&offset);
        self.is_general(offset) && !within(self.general(RSP), 8)
            || self.vector_at(offset).is_some()
            || self.is_x87(offset)
            || within(self.xmm_t0, VECTOR_STRIDE)
            || within(self.mmx_t0, 8)
    }

    /// Yields the name and the offsets of each general, x87 and vector register.
    pub fn registers(&self) -> impl Iterator<Item = (String, Range<u32>)> {
        const GENERAL: [&str; 8] = ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"];
        let general = (0..16).map(|number| {
            let name = GENERAL.get(number as usize);
            let name = name.map_or_else(|| format!("r{number}"), |name| (*name).to_owned());
            (name, self.general(number), 8)
        });
        let x87 = (0..8).map(|number| (format!("mm{number}"), self.x87(number), X87_BYTES as u32));
        let vector = (0..16).map(|number| (format!("ymm{number}"), self.vector(number), 32));
        let all = general.chain(x87).chain(vector);
        all.map(|(name, start, size)| (name, start..start + size))
    }
}

/// A view of one CPU's state, its shadow and its slots.
pub struct Cpu<'a> {
    pub layout: &'a Layout,
    /// The [`Layout::size`] bytes that start at `env`.
    pub state: &'a mut [u8],
}

impl Cpu<'_> {
    pub fn bytes(&self, offset: u32, size: usize) -> &[u8] {
        &self.state[offset as usize..][..size]
    }

    pub fn bytes_mut(&mut self, offset: u32, size: usize) -> &mut [u8] {
        &mut self.state[offset as usize..][..size]
    }

    pub fn word(&self, offset: u32) -> u64 {
        little_endian(self.bytes(offset, 8))
    }

    pub fn tags(&self, offset: u32, size: usize) -> &[u8] {
        self.bytes(self.layout.shadow + offset, size)
    }

    pub fn tags_mut(&mut self, offset: u32, size: usize) -> &mut [u8] {
        self.bytes_mut(self.layout.shadow + offset, size)
    }

    pub fn slot(&self, index: u32) -> u64 {
        self.word(self.layout.slot(index))
    }

    pub fn set_slot(&mut self, index: u32, value: u64) {
        self.bytes_mut(self.layout.slot(index), 8)
            .copy_from_slice(&value.to_le_bytes());
    }

    /// Returns the first `size` bytes of [`slot::TAGS`].
    pub fn slot_tags(&mut self, size: usize) -> &mut [u8] {
        self.bytes_mut(self.layout.slot(slot::TAGS), size)
    }

    /// Returns the offset of `st(depth)`.
    pub fn x87_stack(&self, depth: u32) -> u32 {
        self.layout.x87(self.x87_top() + depth)
    }

    pub fn x87_top(&self) -> u32 {
        self.word(self.layout.fpstt) as u32 & 7
    }

    pub fn privilege_level(&self) -> u8 {
        self.word(self.layout.hflags) as u8 & 3
    }

    pub fn runs_64_bit_code(&self) -> bool {
        const HF_CS64: u64 = 1 << 15;
        self.word(self.layout.hflags) & HF_CS64 != 0
    }

    /// Clears all tags and slots. Call this when the CPU is reset, which zeroes its registers.
    pub fn clear_tags(&mut self) {
        self.state[self.layout.shadow as usize..].fill(0);
    }
}

/// Reads up to eight bytes as a little-endian integer.
pub fn little_endian(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}
