//! Models of the vector helpers that rearrange whole lanes, such as `pshufb` and `vpermd`.
//!
//! Tags move exactly as the data does. `vector` defines the terms *lane*, *block*, `a` and `b`.

use super::HelperCall;
use super::vector::VectorInputs;

/// An index that comes from a register is treated like an address, so it taints the lane that it
/// selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shuffle {
    /// Rearranges four lanes of this size according to an immediate. They start at byte `first` of
    /// each block.
    Four { lane: u8, first: u8 },
    /// `shufps`.
    Singles,
    /// `shufpd`, or `vpermilpd` with an immediate, which has only one input.
    Doubles,
    /// Repeats the odd or the even lanes.
    Duplicate { lane: u8, odd: bool },
    /// `pshufb`, `vpermilps` and `vpermilpd`.
    ByIndex(u8),
    /// `vpermd`, which has its indices in `a` and its data in `b`.
    AcrossBlocks,
    /// `vperm2i128`.
    Halves,
}

impl Shuffle {
    /// Returns the tag of output byte `i`.
    pub(super) fn tag_of(self, i: usize, inputs: &VectorInputs) -> u8 {
        let &VectorInputs {
            ref a,
            ref b,
            immediate,
            block,
            ..
        } = inputs;
        let base = i - i % block;
        let two_bits = |field: usize| immediate >> (2 * field) & 3;
        match self {
            Self::Four { lane, first } => {
                let lane = usize::from(lane);
                let start = i - i % block.max(4 * lane) + usize::from(first);
                match i.checked_sub(start).map(|offset| offset / lane) {
                    Some(field @ 0..4) => a.tags[start + two_bits(field) * lane + i % lane],
                    _ => a.tags[i],
                }
            }
            Self::Singles => {
                let input = if i % 16 < 8 { a } else { b };
                input.tags[base + two_bits(i % 16 / 4) * 4 + i % 4]
            }
            Self::Doubles => {
                let input = if i % 16 < 8 { a } else { b };
                input.tags[base + (immediate >> (i / 8) & 1) * 8 + i % 8]
            }
            Self::Duplicate { lane, odd: true } => a.tags[i | usize::from(lane)],
            Self::Duplicate { lane, odd: false } => a.tags[i & !usize::from(lane)],
            Self::ByIndex(lane) => {
                let lane = usize::from(lane);
                let (index, by_index) = (usize::from(b.value[i - i % lane]), b.tags[i - i % lane]);
                by_index
                    | match lane {
                        1 if index >= 0x80 => 0,
                        8 => a.tags[base + (index >> 1 & 1) * 8 + i % 8],
                        _ => a.tags[base + index * lane % block + i % lane],
                    }
            }
            Self::AcrossBlocks => {
                a.tags[i - i % 4] | b.tags[usize::from(a.value[i - i % 4] & 7) * 4 + i % 4]
            }
            Self::Halves => match immediate >> (i / 16 * 4) {
                choice if choice & 8 != 0 => 0,
                choice => [a, b][choice >> 1 & 1].tags[(choice & 1) * 16 + i % 16],
            },
        }
    }
}

/// A fast path for one block of `pshufb`, which hashes and codecs run very often.
pub(super) fn shuffle_bytes(call: &mut HelperCall, block: u32) {
    let [output, table, indices] = [0, 1, 2].map(|index| call.register(index) + block);
    let whole = |bytes: &[u8]| <[u8; 16]>::try_from(bytes).expect("it is one block");
    let (table, mut tags) = (
        whole(call.cpu.tags(table, 16)),
        whole(call.cpu.tags(indices, 16)),
    );
    for (tag, index) in tags.iter_mut().zip(whole(call.cpu.bytes(indices, 16))) {
        *tag |= if index < 0x80 {
            table[usize::from(index % 16)]
        } else {
            0
        };
    }
    call.cpu.tags_mut(output, 16).copy_from_slice(&tags);
}
