//! Gives a whole ORC table in terms that do not depend on the kernel's version.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Base, Kind, Orc, RBP, RSP};
use crate::VirtAddr;
use crate::linux::Guest;

/// Debian's kernel has less than a quarter of this number.
const MAX_ENTRIES: u64 = 1 << 22;
const MAX_ENTRY_BYTES: u64 = 16;

/// How to find a frame's caller. Registers have their numbers in DWARF.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FrameRule {
    pub top: FrameTop,
    pub end: FrameEnd,
    pub saved_bp: SavedBp,
}

/// The address just above a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FrameTop {
    /// A register plus an offset.
    Register(usize, i64),
    /// The word that the stack pointer points at, plus an offset.
    ThroughSp(i64),
    /// The word at this offset from the frame pointer.
    ThroughBp(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FrameEnd {
    /// A return address lies below the top.
    Call,
    /// A `struct pt_regs` starts at the top.
    Registers,
    /// The frame of an `iret` starts at the top.
    ReturnFrame,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SavedBp {
    Unchanged,
    /// The caller's frame pointer lies at this offset from the top.
    AtTop(i64),
    AtBp(i64),
}

/// Reads the table of `module`, or of the kernel's image. Each rule comes with its first address.
pub(crate) fn frame_rules(
    guest: &Guest,
    module: Option<VirtAddr>,
) -> Option<Vec<(u64, Option<FrameRule>)>> {
    let (starts, entries, count) = Orc::table(guest, module)?;
    let size = guest.kernel.size_of("orc_entry")?;
    (count <= MAX_ENTRIES && size <= MAX_ENTRY_BYTES).then_some(())?;
    let (mut distances, mut table) = (
        vec![0; 4 * count as usize],
        vec![0; (size * count) as usize],
    );
    guest.read(starts, &mut distances)?;
    guest.read(entries, &mut table)?;

    // Few entries differ, and decoding one takes many reads.
    let mut decoded = FxHashMap::default();
    let pairs = distances
        .as_chunks()
        .0
        .iter()
        .zip(table.chunks(size as usize));
    let rules = (0..).zip(pairs).map(|(index, (&distance, bytes))| {
        let start = starts + 4 * index + i64::from(i32::from_le_bytes(distance)).cast_unsigned();
        let decode = || Orc::decode(guest, entries + size * index)?.rule();
        (start.0, *decoded.entry(bytes).or_insert_with(decode))
    });
    Some(rules.collect())
}

impl Orc {
    fn rule(&self) -> Option<FrameRule> {
        let (sp_offset, bp_offset) = (self.sp_offset.cast_signed(), self.bp_offset.cast_signed());
        Some(FrameRule {
            top: match self.sp_base? {
                Base::Sp => FrameTop::Register(RSP, sp_offset),
                Base::Bp => FrameTop::Register(RBP, sp_offset),
                Base::SpIndirect => FrameTop::ThroughSp(sp_offset),
                Base::BpIndirect => FrameTop::ThroughBp(sp_offset),
                Base::Register(number) => FrameTop::Register(number, 0),
                Base::Unchanged | Base::PreviousSp => return None,
            },
            end: match self.kind? {
                Kind::Call => FrameEnd::Call,
                Kind::Registers => FrameEnd::Registers,
                Kind::ReturnFrame => FrameEnd::ReturnFrame,
            },
            saved_bp: match self.bp_base? {
                Base::Unchanged => SavedBp::Unchanged,
                Base::PreviousSp => SavedBp::AtTop(bp_offset),
                Base::Bp => SavedBp::AtBp(bp_offset),
                _ => return None,
            },
        })
    }
}
