//! Models of the helpers that take or return an integer, such as `crc32`, `pdep` and `cvtsd2si`.

use super::HelperCall;
use crate::tag;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Crc32,
    /// `aam` and `aad`, which mix the two bytes of `ax`.
    MixesAx,
    /// `pdep`.
    DepositBits,
    /// `pext`.
    ExtractBits,
    /// Converts a float of `from` bytes to an integer of `to` bytes.
    FloatToInteger {
        from: u8,
        to: u8,
    },
    IntegerToFloat {
        to: u8,
    },
    /// `movmskps` and `movmskpd`, which collect the sign of each lane in a register of `size`
    /// bytes.
    Signs {
        lane: u8,
        size: u8,
    },
    /// The `memset` with which QEMU carries out `vzeroall`.
    Memset,
}

impl Scalar {
    pub(super) fn run(self, call: &mut HelperCall) {
        match self {
            Self::Crc32 => {
                let message = &call.tags(1)[..call.value(2) as usize / 8];
                call.set_result(&[tag::union(&call.tags(0)) | tag::union(message); 4]);
            }
            Self::MixesAx => call.set_result(&[tag::union(&call.tags(0)[..2]); 2]),
            Self::DepositBits | Self::ExtractBits => self.move_bits(call),
            Self::FloatToInteger { from, to } => {
                call.set_result(&[call.union_from(0, from.into()); 8][..to.into()]);
            }
            Self::IntegerToFloat { to } => {
                let all = tag::union(&call.tags(1));
                call.cpu.tags_mut(call.register(0), to.into()).fill(all);
            }
            Self::Signs { lane, size } => {
                let lanes = call
                    .cpu
                    .tags(call.register(0), size.into())
                    .chunks(lane.into());
                call.set_result(&[lanes.fold(0, |all, lane| all | lane[lane.len() - 1])]);
            }
            Self::Memset => {
                call.cpu
                    .tags_mut(call.register(0), call.value(2) as usize)
                    .fill(0);
                call.set_result(&[]);
            }
        }
    }

    /// The model of `pdep` and `pext`. The mask decides where every bit goes, so a tainted mask
    /// taints the whole result.
    fn move_bits(self, call: &mut HelperCall) {
        let (source, mask) = (call.tags(0), call.value(1));
        let mut result = [tag::union(&call.tags(1)); 8];
        for (packed, spread) in (0..64).filter(|bit| mask >> bit & 1 != 0).enumerate() {
            let (to, from) = match self {
                Self::DepositBits => (spread, packed),
                _ => (packed, spread),
            };
            result[to / 8] |= source[from / 8];
        }
        call.set_result(&result);
    }
}
