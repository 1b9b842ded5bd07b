//! Rules for shifts, rotations and bit fields.
//!
//! These ops move bits, but tags belong to whole bytes. So each output byte gets the tags of every
//! input byte that gives it a bit. After a left shift by 12, for example, byte 2 has the tags of
//! bytes 0 and 1. A `field` is a bit position and a length in bits.

use super::emit::{Emitter, Shape, Tags};
use crate::ir::{Opcode, Shift, Temp, low_bytes};

/// Returns a mask of the bytes that contain any of the `length` bits from `position` on.
fn bytes_touched(position: u32, length: u32) -> u64 {
    low_bytes((position + length).div_ceil(8)) & !low_bytes(position / 8)
}

/// Returns the shift to apply to the tags. Sign bits are handled separately, so it is never
/// arithmetic.
fn moves_tags(shift: Shift) -> Shift {
    match shift {
        Shift::Arithmetic => Shift::Right,
        other => other,
    }
}

impl Emitter {
    /// Returns the tags after a shift by `bits`. Unless that is a multiple of 8, each output byte
    /// depends on two input bytes.
    pub fn shift_by_constant(&mut self, shape: Shape, tags: Tags, shift: Shift, bits: u32) -> Tags {
        let (near, far) = (bits / 8, bits.div_ceil(8));
        let mut moved = self.move_bytes(shape, tags, moves_tags(shift), near);
        if far != near {
            let spilt = self.move_bytes(shape, tags, moves_tags(shift), far);
            moved = self.union(shape, moved, spilt);
        }
        if shift == Shift::Arithmetic {
            let sign = self.fill_from(shape, tags, shape.lane - 1, shape.lane - near);
            moved = self.union(shape, moved, sign);
        }
        moved
    }

    /// Like [`Self::shift_by_constant`], for a count that is known only at run time.
    pub fn shift_by(&mut self, shape: Shape, tags: Tags, shift: Shift, count: Temp) -> Tags {
        let opcode = Opcode::Shift(moves_tags(shift));
        let source = tags?;
        let whole_bytes = self.op_with(Opcode::And, shape, count, u64::from(8 * shape.lane - 8));
        let odd_bits = self.op_with(Opcode::And, shape, count, 7);
        let rounded_up = self.op_with(Opcode::Add, shape, odd_bits, 7);
        let one_more = self.op_with(Opcode::And, shape, rounded_up, 8);
        let near = self.op(opcode, shape, &[source, whole_bytes], &[]);
        let far = self.op(opcode, shape, &[near, one_more], &[]);
        let moved = self.union(shape, Some(near), Some(far));
        if shift != Shift::Arithmetic {
            return moved;
        }

        let ones = self.constant(shape.ty, u64::MAX);
        let kept = self.op(opcode, shape, &[ones, whole_bytes], &[]);
        let vacated = self.op(Opcode::Not, shape, &[kept], &[]);
        let sign = self.fill_from(shape, tags, shape.lane - 1, 0)?;
        let sign = self.op(Opcode::And, shape, &[sign, vacated], &[]);
        self.union(shape, moved, Some(sign))
    }

    /// Returns the tags of a bit field after it is moved down to bit 0 and extended.
    pub fn extract(&mut self, shape: Shape, tags: Tags, field: (u32, u32), signed: bool) -> Tags {
        let (position, length) = field;
        let inside = self.keep(shape, tags, bytes_touched(position, length));
        let lowered = self.shift_by_constant(shape, inside, Shift::Right, position);
        let kept = self.keep(shape, lowered, bytes_touched(0, length));
        let sign_byte = (position + length - 1) / 8;
        let sign = self.fill_from(shape, tags.filter(|_| signed), sign_byte, length / 8);
        self.union(shape, kept, sign)
    }

    /// Returns the tags of `base` after `value` replaces a bit field in it. A byte that is only
    /// partly replaced has the tags of both.
    pub fn deposit(&mut self, shape: Shape, base: Tags, value: Tags, field: (u32, u32)) -> Tags {
        let (position, length) = field;
        let replaced = low_bytes((position + length) / 8) & !low_bytes(position.div_ceil(8));
        let rest = self.keep(shape, base, !replaced);
        let inside = self.keep(shape, value, bytes_touched(0, length));
        let mut raised = self.shift_by_constant(shape, inside, Shift::Left, position);
        if position % 8 != 0 {
            raised = self.keep(shape, raised, bytes_touched(position, length));
        }
        self.union(shape, rest, raised)
    }
}
