//! A block of TCG ops, free of QEMU's types. Operands come in TCG's order.

/// An index into [`Block::temps`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Temp(pub u32);

impl Temp {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    I32,
    I64,
    /// Only of a load or store, whose operands are two halves.
    I128,
    V64,
    V128,
    V256,
}

impl Type {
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Dead at the next label.
    Scratch,
    /// Lives as long as the block.
    Local,
    /// A part of the CPU's state, at this offset from `env`.
    Global(u32),
    /// The pointer to the CPU's state.
    Env,
    /// A vector constant repeats this value.
    Constant(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TempInfo {
    pub kind: Kind,
    pub ty: Type,
}

/// What an op does. Sizes are in bytes; `None` is the op's whole type.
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
    Add2,
    Sub2,
    MulWide {
        signed: bool,
    },
    Shift(Shift),
    /// Of each lane of a vector, by a constant.
    ShiftLanes(Shift),
    Deposit,
    Extract {
        signed: bool,
    },
    Extract2,
    Extend {
        from: u8,
        signed: bool,
    },
    /// From I32 to I64.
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
    Dup,
    DupEnv,
    LoadEnv {
        size: Option<u8>,
        signed: bool,
    },
    StoreEnv {
        size: Option<u8>,
    },
    Load,
    Store,
    /// Its constant indexes [`Block::helpers`].
    Call,
    Label,
    InstructionStart,
    /// A branch, exit, barrier or discard: it yields no value.
    Control,
    /// Only among additions: the access that follows tests its shadow, and uses the slots.
    /// Its first argument names its route.
    Track,
    /// Only among additions: runs the model of the site that its constant names.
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

/// Vector ops in which any byte of a lane can change any other.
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
    pub ty: Type,
    /// The size of a vector's lanes.
    pub lane_bytes: u8,
    pub outputs: u8,
    pub inputs: u8,
    pub constants: u8,
    /// Outputs, then inputs, then constants.
    pub args: [u64; MAX_ARGS],
}

impl Op {
    pub fn new(
        opcode: Opcode,
        ty: Type,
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

    /// How a `Load` or `Store` reaches memory.
    pub fn access(&self) -> Access {
        let memop = self.constant(0) >> 4;
        Access {
            size: 1 << (memop & 7),
            signed: memop & 8 != 0,
            swapped: memop & 16 != 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub size: u32,
    pub signed: bool,
    pub swapped: bool,
}

/// TCG's codes for the conditions "equal" and "less, unsigned".
pub const EQUAL: u64 = 8;
pub const BELOW: u64 = 10;
/// Flags of `Bswap`: what fills the bytes above the swapped ones.
pub const BSWAP_ZERO_EXTEND: u64 = 2;
pub const BSWAP_SIGN_EXTEND: u64 = 4;

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub temps: Vec<TempInfo>,
    pub ops: Vec<Op>,
    pub helpers: Vec<crate::helpers::Helper>,
}

/// What the pass adds to a block. New temps are numbered after the block's own.
#[derive(Clone, Debug, Default)]
pub struct Additions {
    pub temps: Vec<TempInfo>,
    /// Each with the index of the block's op that it precedes, in order.
    pub ops: Vec<(usize, Op)>,
}

/// The bits of the low `count` bytes.
pub fn low_bytes(count: u32) -> u64 {
    u64::MAX.checked_shr(64 - 8 * count).unwrap_or(0)
}
