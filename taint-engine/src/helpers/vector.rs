//! Models of the MMX, SSE and AVX helpers.
//!
//! Each model is a function from the index of an output byte to its tag. A helper's first argument
//! is its output register, and the comments call the inputs `a`, `b` and `c`. A *lane* is one
//! element of a vector. A *block* is 16 bytes: most AVX instructions treat a 32-byte register as
//! two independent blocks.

use super::shuffle::{Shuffle, shuffle_bytes};
use super::{Argument, HelperCall};
use crate::cpu::little_endian;
use crate::ir::Shift;
use crate::tag::union;

const WIDEST: usize = 32;
type RegisterBytes = [u8; WIDEST];

/// How a vector instruction's output depends on its inputs. All numbers are sizes in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vector {
    /// Each lane of the output depends on the whole of the same lane in every input.
    Lanes(u8),
    /// The low `to` bytes of each output lane depend on the low `from` bytes of that lane in `a`
    /// and `b`. The other bytes are clean.
    PartOfLanes {
        lane: u8,
        from: u8,
        to: u8,
    },
    /// The low `to` bytes depend on the low `from` bytes of `b`, and also of `a` if `both` is true.
    /// The other bytes are copied from `a`.
    LowLane {
        from: u8,
        to: u8,
        both: bool,
    },
    /// A comparison. The low `size` bytes are clean, and the other bytes are copied from `a`.
    Compare {
        size: u8,
    },
    /// `pcmpistrm`, which writes a comparison to `xmm0`.
    CompareIntoXmm0,
    /// Converts each lane of `from` bytes to a lane of `to` bytes.
    Convert {
        from: u8,
        to: u8,
    },
    Extend {
        from: u8,
        to: u8,
        signed: bool,
    },
    /// Halves the width of lanes of this size. In each block, those of `a` come before those of
    /// `b`.
    Pack(u8),
    /// Combines adjacent pairs of lanes. In each block, those of `a` come before those of `b`.
    Horizontal(u8),
    /// Interleaves the lanes from the low or high half of each block of `a` and `b`.
    Unpack {
        lane: u8,
        high: bool,
    },
    /// Shifts the lanes of `a` by one count in `b`, or by a count for each lane if `each` is true.
    ShiftLanes {
        lane: u8,
        shift: Shift,
        each: bool,
    },
    ShiftBytes(Shift),
    AlignRight,
    Shuffle(Shuffle),
    /// Picks each lane from `a` or `b` according to an immediate.
    Blend(u8),
    /// Picks each lane from `a` or `b` by its sign in `c`. The sign is a condition, so it adds no
    /// taint.
    BlendBySign(u8),
    /// Keeps the lanes of `b` that are negative in `a`, and zeroes the others.
    MaskBySign(u8),
    /// A round of AES on `a`, then XOR with the key in `b`.
    AesRound,
    /// The last such round, of a decryption if this is true. Its key shows which key is in use.
    AesLastRound(bool),
    CarrylessMultiply,
}

#[derive(Clone, Copy, Default)]
pub(super) struct VectorInput {
    pub value: RegisterBytes,
    pub tags: RegisterBytes,
}

pub(super) struct VectorInputs {
    pub a: VectorInput,
    pub b: VectorInput,
    c: VectorInput,
    /// The union of the tags of all scalar arguments.
    scalars: u8,
    pub immediate: usize,
    size: usize,
    pub block: usize,
}

impl VectorInput {
    /// Returns the union of the tags of `size` bytes from `start` on.
    fn mixed(&self, start: usize, size: usize) -> u8 {
        union(&self.tags[start..start + size])
    }

    /// Returns true if the lane that contains `byte` has its sign bit set.
    fn is_negative(&self, byte: usize, lane: u8) -> bool {
        self.value[byte | (usize::from(lane) - 1)] >= 0x80
    }
}

impl Vector {
    pub(super) fn run(self, call: &mut HelperCall, size: usize) {
        if self == Self::CompareIntoXmm0 {
            return call.cpu.tags_mut(call.cpu.layout.vector(0), 16).fill(0);
        }
        let output = call.register(0);
        if self == Self::Shuffle(Shuffle::ByIndex(1)) && size >= 16 {
            return (0..size as u32)
                .step_by(16)
                .for_each(|block| shuffle_bytes(call, block));
        }
        // A conversion from doubles to an MMX register reads 16 bytes but writes only 8.
        let read = match self {
            Self::Convert { from: 8, .. } => size.max(16),
            _ => size,
        };
        if call.union_from(1, read) == 0 {
            return call.cpu.tags_mut(output, size).fill(0);
        }

        let inputs = VectorInputs::read(call, size, read);
        for (byte, tag) in call.cpu.tags_mut(output, size).iter_mut().enumerate() {
            *tag = self.tag_of(byte, &inputs);
        }
    }

    /// If this model only moves bytes, in a pattern that `immediate` fixes, returns that pattern:
    /// for each output byte, the input and the byte that it comes from, or `None` if it is zeroed.
    pub(crate) fn sources(
        self,
        size: usize,
        inputs: usize,
        immediate: u8,
    ) -> Option<Vec<Option<(usize, usize)>>> {
        use Shuffle::{Doubles, Duplicate, Four, Halves, Singles};
        let is_fixed = matches!(
            self,
            Self::Unpack { .. }
                | Self::Extend { signed: false, .. }
                | Self::AlignRight
                | Self::Blend(_)
                | Self::Shuffle(Four { .. } | Singles | Doubles | Duplicate { .. } | Halves)
        );
        // Run the model with each input byte's number, counted from 1, in place of its tag.
        let [a, b] = [0, inputs - 1].map(|input| VectorInput {
            tags: std::array::from_fn(|byte| (1 + input * WIDEST + byte) as u8),
            ..VectorInput::default()
        });
        let inputs = VectorInputs {
            a,
            b,
            c: VectorInput::default(),
            scalars: 0,
            immediate: immediate.into(),
            size,
            block: size.min(16),
        };
        let number = |byte| usize::from(self.tag_of(byte, &inputs)).checked_sub(1);
        let source = |byte| number(byte).map(|number| (number / WIDEST, number % WIDEST));
        is_fixed.then(|| (0..size).map(source).collect())
    }

    /// Returns the tag of output byte `i`.
    fn tag_of(self, i: usize, inputs: &VectorInputs) -> u8 {
        let &VectorInputs {
            ref a,
            ref b,
            ref c,
            immediate,
            size,
            block,
            ..
        } = inputs;
        let start_of = |lane: u8| i - i % usize::from(lane);
        let (base, within) = (i - i % block, i % block);
        let half = if within < block / 2 { a } else { b };
        match self {
            Self::Lanes(lane) => [a, b, c].iter().fold(inputs.scalars, |all, input| {
                all | input.mixed(start_of(lane), lane.into())
            }),
            Self::PartOfLanes { lane, to, .. } if i - start_of(lane) >= to.into() => 0,
            Self::PartOfLanes { lane, from, .. } => {
                a.mixed(start_of(lane), from.into()) | b.mixed(start_of(lane), from.into())
            }
            Self::LowLane { to, .. } | Self::Compare { size: to } if i >= to.into() => a.tags[i],
            Self::LowLane { from, both, .. } => {
                b.mixed(0, from.into()) | if both { a.mixed(0, from.into()) } else { 0 }
            }
            Self::Compare { .. } | Self::CompareIntoXmm0 => 0,
            Self::Convert { from, to } => {
                let (from, start) = (usize::from(from), i / usize::from(to) * usize::from(from));
                if start < size.max(16) {
                    a.mixed(start, from)
                } else {
                    0
                }
            }
            Self::Extend { from, to, signed } => {
                let (from, byte) = (usize::from(from), i % usize::from(to));
                let start = i / usize::from(to) * from;
                if byte < from || signed {
                    a.tags[start + byte.min(from - 1)]
                } else {
                    0
                }
            }
            Self::Pack(from) => {
                let narrow = usize::from(from) / 2;
                half.mixed(
                    base + within % (block / 2) / narrow * 2 * narrow,
                    from.into(),
                )
            }
            Self::Horizontal(lane) => {
                let lane = usize::from(lane);
                half.mixed(base + within % (block / 2) / lane * 2 * lane, 2 * lane)
            }
            Self::Unpack { lane, high } => {
                let lane = usize::from(lane);
                let input = if within / lane % 2 == 0 { a } else { b };
                let first = base + if high { block / 2 } else { 0 };
                input.tags[first + within / (2 * lane) * lane + i % lane]
            }
            Self::ShiftLanes { lane, shift, each } => {
                let (start, lane) = (start_of(lane), usize::from(lane));
                let count = if each { start..start + lane } else { 0..8 };
                let bits = little_endian(&b.value[count.clone()]).min(8 * lane as u64) as usize;
                let moved = |bytes| shifted(&a.tags[start..start + lane], i - start, shift, bytes);
                moved(bits / 8) | moved(bits.div_ceil(8)) | union(&b.tags[count])
            }
            Self::ShiftBytes(shift) => shifted(
                &a.tags[base..base + block],
                within,
                shift,
                b.value[0].into(),
            ),
            Self::AlignRight => match within + immediate {
                at if at < block => b.tags[base + at],
                at if at < 2 * block => a.tags[base + at - block],
                _ => 0,
            },
            Self::Shuffle(shuffle) => shuffle.tag_of(i, inputs),
            Self::Blend(lane) if immediate >> (i / usize::from(lane) % 8) & 1 != 0 => b.tags[i],
            Self::BlendBySign(lane) if c.is_negative(i, lane) => b.tags[i],
            Self::Blend(_) | Self::BlendBySign(_) => a.tags[i],
            Self::MaskBySign(lane) if a.is_negative(i, lane) => b.tags[i],
            Self::MaskBySign(_) => 0,
            Self::AesRound | Self::AesLastRound(_) => a.mixed(base, 16) | b.tags[i],
            Self::CarrylessMultiply => {
                a.mixed(base + 8 * (immediate & 1), 8) | b.mixed(base + 8 * (immediate >> 4 & 1), 8)
            }
        }
    }
}

/// Returns the tag that byte `i` of a lane has after a shift by whole `bytes`.
fn shifted(lane: &[u8], i: usize, shift: Shift, bytes: usize) -> u8 {
    match shift {
        Shift::Left => i.checked_sub(bytes).map_or(0, |from| lane[from]),
        Shift::Arithmetic => lane[(i + bytes).min(lane.len() - 1)],
        _ => lane.get(i + bytes).copied().unwrap_or(0),
    }
}

impl VectorInputs {
    /// Reads `read` bytes of each input register. If there is only one, `b` is a copy of `a`.
    fn read(call: &HelperCall, size: usize, read: usize) -> Self {
        let mut registers = [VectorInput::default(); 3];
        let (mut count, mut scalars, mut immediate) = (0, 0, 0);
        for (index, argument) in call.arguments.iter().enumerate().skip(1) {
            match *argument {
                Argument::Register(offset) => {
                    registers[count].value[..read].copy_from_slice(call.cpu.bytes(offset, read));
                    registers[count].tags[..read].copy_from_slice(call.cpu.tags(offset, read));
                    count += 1;
                }
                Argument::Constant(value) => immediate = value as usize & 0xff,
                Argument::Slot(_) => scalars |= union(&call.tags(index)),
            }
        }
        let [a, b, c] = registers;
        let b = if count == 1 { a } else { b };
        Self {
            a,
            b,
            c,
            scalars,
            immediate,
            size,
            block: size.min(16),
        }
    }
}
