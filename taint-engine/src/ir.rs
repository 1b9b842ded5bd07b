//! The engine's copy of QEMU's intermediate representation.
//!
//! QEMU's code generator, TCG, translates a run of guest instructions into a *block* of simple
//! *ops* on variables called *temps*, and then compiles the block for the host. For example, `add
//! rax, [rbx]` becomes roughly:
//!
//! ```text
//! Load  t0, rbx
//! Add   rax, rax, t0
//! ```
//!
//! The emulator copies each block into these types, so that the rules depend on no QEMU header.
//! Operands keep TCG's order, and QEMU's `docs/devel/tcg-ops.rst` describes each op.

/// An index into [`Block::temps`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Temp(pub u32);

impl Temp {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ValueType {
    I32,
    I64,
    /// Only loads and stores have this type. Their value is a pair of 64-bit temps.
    I128,
    V64,
    V128,
    V256,
}

impl ValueType {
    pub fn bytes(self) -> u32 {
        match self {
            Self::I32 => 4,
            Self::I64 | Self::V64 => 8,
            Self::I128 | Self::V128 => 16,
            Self::V256 => 32,
        }
    }

    pub fn is_vector(self) -> bool {
        matches!(self, Self::V64 | Self::V128 | Self::V256)
    }
}

/// Where a temp lives, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TempKind {
    /// The value is lost at the next label.
    Scratch,
    /// The value lasts until the end of the block.
    Local,
    /// The temp is the part of the CPU's state at this offset from `env`.
    Global(u32),
    /// The temp is `env`, the pointer to the CPU's state.
    Env,
    /// The temp has this fixed value. A vector repeats it in each 64 bits.
    Constant(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TempInfo {
    pub kind: TempKind,
    pub ty: ValueType,
}

/// What an op does. Sizes are in bytes, and a size of `None` means the size of the op's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Opcode {
    Mov,
    Not,
    And,
    AndNot,
    Or,
    OrNot,
    Xor,
    Eqv,
    Nand,
    Nor,
    Neg,
    Add,
    Sub,
    Mul,
    /// Adds two double-width values, each given as a low and a high half.
    Add2,
    Sub2,
    MulWide {
        signed: bool,
    },
    Shift(Shift),
    /// Shifts each lane of a vector by a constant.
    ShiftLanes(Shift),
    /// Replaces a bit field of the first input with the low bits of the second.
    Deposit,
    Extract {
        signed: bool,
    },
    /// Extracts one word, at a bit offset, from the concatenation of two.
    Extract2,
    Extend {
        from: u8,
        signed: bool,
    },
    /// Extends a 32-bit value to 64 bits.
    Widen {
        signed: bool,
    },
    LowHalf,
    HighHalf,
    Bswap(u8),
    PopCount,
    LeadingZeros,
    TrailingZeros,
    SetCond,
    NegSetCond,
    MovCond,
    CompareLanes,
    Lanewise(Lanewise),
    /// Copies a scalar into every lane of a vector.
    Dup,
    /// Like `Dup`, for a scalar that is read from the CPU's state.
    DupEnv,
    /// Reads the CPU's state through a host pointer. `StoreEnv` writes it.
    LoadEnv {
        size: Option<u8>,
        signed: bool,
    },
    StoreEnv {
        size: Option<u8>,
    },
    /// Reads guest memory. `Store` writes it.
    Load,
    Store,
    /// Calls a helper. The op's constant is an index into [`Block::helpers`].
    Call,
    Label,
    InstructionStart,
    /// A branch, exit, barrier or discard. None of these computes a value.
    Control,
    /// Added by the pass to mark the next load or store as one whose tags are passed in the slots.
    /// Its constants are the number of the access's route, and whether it is a load from an address
    /// that is known to be clean.
    Track,
    /// Added by the pass to run a helper's model. Its constant is the number of a
    /// [`crate::helpers::CallSite`].
    Model,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shift {
    Left,
    Right,
    Arithmetic,
    RotateLeft,
    RotateRight,
}

/// Vector ops in which any byte of an input lane can affect every byte of the output lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lanewise {
    Abs,
    Min { signed: bool },
    Max { signed: bool },
    SaturatingAdd { signed: bool },
    SaturatingSub { signed: bool },
}

pub const MAX_ARGS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op {
    pub opcode: Opcode,
    pub ty: ValueType,
    /// The size of each lane, if the op works on vectors.
    pub lane_bytes: u8,
    pub outputs: u8,
    pub inputs: u8,
    pub constants: u8,
    /// The outputs, then the inputs, then the constants. The three fields above count them.
    pub args: [u64; MAX_ARGS],
}

impl Op {
    pub fn new(
        opcode: Opcode,
        ty: ValueType,
        outputs: &[Temp],
        inputs: &[Temp],
        constants: &[u64],
    ) -> Self {
        let temps = outputs.iter().chain(inputs).map(|temp| u64::from(temp.0));
        let mut args = [0; MAX_ARGS];
        for (arg, value) in args.iter_mut().zip(temps.chain(constants.iter().copied())) {
            *arg = value;
        }
        Self {
            opcode,
            ty,
            lane_bytes: 1,
            outputs: outputs.len() as u8,
            inputs: inputs.len() as u8,
            constants: constants.len() as u8,
            args,
        }
    }

    pub fn output(&self, index: usize) -> Temp {
        Temp(self.args[index] as u32)
    }

    pub fn input(&self, index: usize) -> Temp {
        Temp(self.args[usize::from(self.outputs) + index] as u32)
    }

    pub fn constant(&self, index: usize) -> u64 {
        self.args[usize::from(self.outputs + self.inputs) + index]
    }

    pub fn all_outputs(&self) -> impl Iterator<Item = Temp> {
        (0..self.outputs.into()).map(|index| self.output(index))
    }

    pub fn all_inputs(&self) -> impl Iterator<Item = Temp> {
        (0..self.inputs.into()).map(|index| self.input(index))
    }

    /// Decodes the size, signedness and byte order of a `Load` or `Store`.
    pub fn access(&self) -> MemoryAccess {
        let memop = self.constant(0) >> 4;
        MemoryAccess {
            size: 1 << (memop & 7),
            signed: memop & 8 != 0,
            swapped: memop & 16 != 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryAccess {
    pub size: u32,
    pub signed: bool,
    pub swapped: bool,
}

/// TCG's code for the condition "equal".
pub const EQUAL: u64 = 8;
/// TCG's code for the condition "less than, unsigned".
pub const BELOW: u64 = 10;
/// These flags tell `Bswap` how to fill the bytes above the swapped ones.
pub const BSWAP_ZERO_EXTEND: u64 = 2;
pub const BSWAP_SIGN_EXTEND: u64 = 4;

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub temps: Vec<TempInfo>,
    pub ops: Vec<Op>,
    pub helpers: Vec<crate::helpers::Helper>,
}

/// The temps and ops that the pass adds to a block. New temps are numbered after the block's own.
#[derive(Clone, Debug, Default)]
pub struct Additions {
    pub temps: Vec<TempInfo>,
    /// The new ops in order, each with the index of the original op that it is inserted before.
    pub ops: Vec<(usize, Op)>,
}

/// Returns a mask of the low `count` bytes.
pub fn low_bytes(count: u32) -> u64 {
    u64::MAX.checked_shr(64 - 8 * count).unwrap_or(0)
}
