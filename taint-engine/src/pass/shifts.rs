//! Rules for ops that move bits: shifts, rotations and bit fields.

use super::emit::{Emitter, Shape, Tags};
use crate::ir::{Opcode, Shift, Temp, low_bytes};

/// The bytes that hold any of `length` bits from `position` on.
fn bytes_touched(position: u32, length: u32) -> u64 {
    low_bytes((position + length).div_ceil(8)) & !low_bytes(position / 8)
}

fn moves_tags(shift: Shift) -> Shift {
    match shift {
        Shift::Arithmetic => Shift::Right,
        other => other,
    }
}

impl Emitter {
    /// A shift by a part of a byte takes each byte from two.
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

    /// The same for a count that only the running code knows.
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

    pub fn extract(&mut self, shape: Shape, tags: Tags, field: (u32, u32), signed: bool) -> Tags {
        let (position, length) = field;
        let inside = self.keep(shape, tags, bytes_touched(position, length));
        let lowered = self.shift_by_constant(shape, inside, Shift::Right, position);
        let kept = self.keep(shape, lowered, bytes_touched(0, length));
        let sign_byte = (position + length - 1) / 8;
        let sign = self.fill_from(shape, tags.filter(|_| signed), sign_byte, length / 8);
        self.union(shape, kept, sign)
    }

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
