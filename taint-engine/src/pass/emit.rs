//! Emits shadow ops, and provides the primitives from which the rules are built.
//!
//! A shadow has one tag in each byte, so ordinary integer ops can move and combine tags. With the
//! lowest byte on the right, and `.` for clean:
//!
//! ```text
//! union       . . a .  and  . b . .  ->  . b a .
//! carry_left  . . a .                ->  a a a .
//! smear       . . a .                ->  a a a a
//! move_bytes  . . a .  left by one   ->  . a . .
//! ```
//!
//! Where an input is known to be clean, a primitive emits fewer ops or none.

use crate::ir::{Additions, Op, Opcode, Shift, Temp, TempInfo, TempKind, ValueType, low_bytes};

/// A temp that holds a value's tags, or `None` for a value that is known to be clean.
pub type Tags = Option<Temp>;

const EVERY_BYTE: u64 = 0x0101_0101_0101_0101;

/// A value's type and the size of its lanes in bytes. A scalar is a single lane.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub ty: ValueType,
    pub lane: u32,
}

impl Shape {
    pub const I64: Self = Self::scalar(ValueType::I64);

    pub const fn scalar(ty: ValueType) -> Self {
        let lane = if matches!(ty, ValueType::I32) { 4 } else { 8 };
        Self { ty, lane }
    }

    pub fn of(op: &Op) -> Self {
        if op.ty.is_vector() {
            let (ty, lane) = (op.ty, op.lane_bytes.into());
            Self { ty, lane }
        } else if op.ty == ValueType::I128 {
            Self::I64
        } else {
            Self::scalar(op.ty)
        }
    }

    /// Repeats `mask` in each lane of a 64-bit word.
    fn each_lane(self, mask: u64) -> u64 {
        let lane = low_bytes(self.lane);
        (mask & lane) * (u64::MAX / lane)
    }
}

#[derive(Default)]
pub struct Emitter {
    pub additions: Additions,
    /// New ops are inserted before the original op with this index.
    pub before: usize,
    first_new_temp: usize,
    /// The pool of scratch temps, each with whether the current op's rule is using it.
    scratch: Vec<(Temp, bool)>,
    constants: Vec<Temp>,
}

impl Emitter {
    pub fn start(&mut self, temp_count: usize) {
        self.additions.temps.clear();
        self.additions.ops.clear();
        self.scratch.clear();
        self.constants.clear();
        self.first_new_temp = temp_count;
    }

    /// Moves the insertion point to the original op `index`, and frees all scratch temps.
    pub fn next_op(&mut self, index: usize) {
        self.before = index;
        self.scratch.iter_mut().for_each(|(_, used)| *used = false);
    }

    pub fn new_temp(&mut self, kind: TempKind, ty: ValueType) -> Temp {
        self.additions.temps.push(TempInfo { kind, ty });
        Temp((self.first_new_temp + self.additions.temps.len() - 1) as u32)
    }

    fn info(&self, new: Temp) -> TempInfo {
        self.additions.temps[new.index() - self.first_new_temp]
    }

    pub fn constant(&mut self, ty: ValueType, value: u64) -> Temp {
        // TCG keeps a 32-bit constant sign-extended.
        let value = if ty == ValueType::I32 {
            value as i32 as u64
        } else {
            value
        };
        let kind = TempKind::Constant(value);
        let mut known = self.constants.iter().copied();
        known
            .find(|&temp| self.info(temp) == TempInfo { kind, ty })
            .unwrap_or_else(|| {
                let temp = self.new_temp(kind, ty);
                self.constants.push(temp);
                temp
            })
    }

    fn scratch(&mut self, ty: ValueType) -> Temp {
        let mut free = self.scratch.iter();
        let index = free.position(|&(temp, used)| !used && self.info(temp).ty == ty);
        let index = index.unwrap_or_else(|| {
            let temp = self.new_temp(TempKind::Scratch, ty);
            self.scratch.push((temp, false));
            self.scratch.len() - 1
        });
        self.scratch[index].1 = true;
        self.scratch[index].0
    }

    pub fn push(&mut self, op: Op) {
        self.additions.ops.push((self.before, op));
    }

    /// Emits an op with one output, and returns the scratch temp that holds it.
    pub fn op(&mut self, opcode: Opcode, shape: Shape, inputs: &[Temp], constants: &[u64]) -> Temp {
        let output = self.scratch(shape.ty);
        let mut op = Op::new(opcode, shape.ty, &[output], inputs, constants);
        op.lane_bytes = shape.lane as u8;
        self.push(op);
        output
    }

    /// Emits an op whose second input is the constant `value`.
    pub fn op_with(&mut self, opcode: Opcode, shape: Shape, input: Temp, value: u64) -> Temp {
        let value = self.constant(shape.ty, value);
        self.op(opcode, shape, &[input, value], &[])
    }

    /// Returns `tags` as a temp, using the constant zero if they are known to be clean.
    pub fn or_zero(&mut self, ty: ValueType, tags: Tags) -> Temp {
        tags.unwrap_or_else(|| self.constant(ty, 0))
    }

    pub fn union(&mut self, shape: Shape, a: Tags, b: Tags) -> Tags {
        match (a, b) {
            (Some(a), Some(b)) if a != b => Some(self.op(Opcode::Or, shape, &[a, b], &[])),
            _ => a.or(b),
        }
    }

    /// Keeps the tags that `mask` covers in each 64-bit word, and clears the others.
    pub fn keep_in_word(&mut self, shape: Shape, tags: Tags, mask: u64) -> Tags {
        let whole = low_bytes(shape.ty.bytes().min(8));
        match mask & whole {
            0 => None,
            mask if mask == whole => tags,
            mask => Some(self.op_with(Opcode::And, shape, tags?, mask)),
        }
    }

    /// Keeps the tags that `mask` covers in each lane, and clears the others.
    pub fn keep(&mut self, shape: Shape, tags: Tags, mask: u64) -> Tags {
        self.keep_in_word(shape, tags, shape.each_lane(mask))
    }

    /// Shifts or rotates tags by whole bytes within each lane. `shift` must not be `Arithmetic`,
    /// which would treat a tag's top bit as a sign.
    pub fn move_bytes(&mut self, shape: Shape, tags: Tags, shift: Shift, bytes: u32) -> Tags {
        let rotates = matches!(shift, Shift::RotateLeft | Shift::RotateRight);
        let bytes = if rotates { bytes % shape.lane } else { bytes };
        let bits = u64::from(8 * bytes);
        if bytes == 0 {
            tags
        } else if bytes >= shape.lane {
            None
        } else if shape.ty.is_vector() {
            Some(self.op(Opcode::ShiftLanes(shift), shape, &[tags?], &[bits]))
        } else {
            Some(self.op_with(Opcode::Shift(shift), shape, tags?, bits))
        }
    }

    /// Adds to each byte the tags of all lower bytes in its lane, as a carry can. The result is
    /// valid only in the low `bytes` bytes.
    pub fn carry_left(&mut self, shape: Shape, mut tags: Tags, bytes: u32) -> Tags {
        for step in [1, 2, 4]
            .into_iter()
            .filter(|&step| step < bytes.min(shape.lane))
        {
            let moved = self.move_bytes(shape, tags, Shift::Left, step);
            tags = self.union(shape, tags, moved);
        }
        tags
    }

    /// Gives each byte the union of the tags in its lane.
    pub fn smear(&mut self, shape: Shape, mut tags: Tags) -> Tags {
        let shifts: &[Shift] = if shape.ty.is_vector() {
            &[Shift::Left, Shift::Right]
        } else {
            &[Shift::RotateLeft]
        };
        for step in [4, 2, 1].into_iter().filter(|&step| step < shape.lane) {
            let before = tags;
            for &shift in shifts {
                let moved = self.move_bytes(shape, before, shift, step);
                tags = self.union(shape, tags, moved);
            }
        }
        tags
    }

    /// In each lane, copies the tag of byte `source` to the bytes from `first` up, and clears the
    /// bytes below them.
    pub fn fill_from(&mut self, shape: Shape, tags: Tags, source: u32, first: u32) -> Tags {
        if first >= shape.lane {
            return None;
        }
        let lowered = self.move_bytes(shape, tags, Shift::Right, source);
        let alone = self.keep(shape, lowered, 0xff);
        if shape.ty.is_vector() {
            let everywhere = self.carry_left(shape, alone, shape.lane);
            self.keep(shape, everywhere, !low_bytes(first))
        } else {
            Some(self.op_with(Opcode::Mul, shape, alone?, EVERY_BYTE << (8 * first)))
        }
    }

    /// Returns the tags of a value of `from` bytes after zero or sign extension to the whole lane.
    pub fn extend(&mut self, shape: Shape, tags: Tags, from: u32, signed: bool) -> Tags {
        let kept = self.keep(shape, tags, low_bytes(from));
        let sign = self.fill_from(shape, kept.filter(|_| signed), from - 1, from);
        self.union(shape, kept, sign)
    }

    /// Copies `tags` into `shadow`. If the last op has just computed them, that op is redirected to
    /// write to `shadow`, which saves a move.
    pub fn assign(&mut self, shadow: Temp, ty: ValueType, tags: Tags) {
        let source = self.or_zero(ty, tags);
        let is_scratch = self.scratch.iter().any(|&(temp, _)| temp == source);
        match self.additions.ops.last_mut() {
            Some((_, last)) if is_scratch && last.outputs == 1 && last.output(0) == source => {
                last.args[0] = shadow.0.into();
            }
            _ if source == shadow => {}
            _ => self.push(Op::new(Opcode::Mov, ty, &[shadow], &[source], &[])),
        }
    }
}
