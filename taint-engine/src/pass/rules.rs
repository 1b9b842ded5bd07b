//! The taint policy, and the rule that implements it for each op.
//!
//! 1. Data flows byte by byte. Bitwise logic combines the tags of corresponding bytes. Arithmetic
//!    also carries tags into higher bytes. Shifts, extensions and shuffles move them. A result that
//!    does not depend on the input is clean, such as that of `xor r, r`, or a byte that is ANDed
//!    with a constant zero.
//! 2. The results of comparisons are clean, because they are treated as control flow. That covers
//!    the flags, `setcond`, the condition of a `movcond`, `pcmp*`, `ctz` and `clz`, and the
//!    multiplication with which Linux before 6.11 counts a string's bytes.
//! 3. A tainted address taints the value that is loaded from it, unless the value is 2^32 or more
//!    (see [`crate::tag::through_address`]). It never taints a stored value. The stack pointer and
//!    the program counter are never tainted.
//! 4. A range of memory that is declared public is never tainted.
//!
//! docs/taint-policy.md gives the reasons for these rules, and lists the flows that they miss.

use super::demand::{Demand, scales_an_index};
use super::emit::{Shape, Tags};
use super::{Error, Rewrite};
use crate::cpu::slot;
use crate::ir::{
    BSWAP_SIGN_EXTEND, BSWAP_ZERO_EXTEND, EQUAL, Op, Opcode, Shift, Temp, ValueType, low_bytes,
};

/// Before 6.11, Linux finds where a string ends within a word by multiplying a mask with this
/// number (`count_masked_bytes`). Later versions count trailing zeros.
const COUNTS_MASKED_BYTES: u64 = 0x0001_0203_0405_0608;

/// Returns a mask of the bytes of `value` that differ from `byte`.
fn bytes_other_than(byte: u8, value: u64) -> u64 {
    u64::from_le_bytes(
        value
            .to_le_bytes()
            .map(|b| if b == byte { 0 } else { 0xff }),
    )
}

impl Rewrite<'_> {
    /// Emits the shadow ops for `op`. They normally go before it, while its inputs still have their
    /// values. If the op can fault, its outputs get their tags after it.
    pub(super) fn apply_rule(&mut self, op: &Op, demand: Demand) -> Result<(), Error> {
        use Opcode::*;
        match op.opcode {
            Label => self.forget_what_is_clean(),
            InstructionStart | Control | Track | Model => {}
            Call => self.call(op)?,
            Store => self.store(op),
            StoreEnv { .. } => self.store_env(op)?,
            _ if demand == Demand::NONE => self.ignore(op),
            Load => self.load(op),
            LoadEnv { .. } | DupEnv => {
                let tags = self.load_env(op)?;
                self.set_tags(op.output(0), tags);
            }
            Add2 | Sub2 | MulWide { .. } => self.double_width(op),
            _ => {
                let tags = self.result(op, demand);
                self.set_tags(op.output(0), tags);
            }
        }
        Ok(())
    }

    /// Returns the tags of the result of an op that has one output and no side effect.
    fn result(&mut self, op: &Op, demand: Demand) -> Tags {
        use Opcode::*;
        let shape = Shape::of(op);
        let [a, b, c, d] = std::array::from_fn(|index| {
            (index < op.inputs.into())
                .then(|| self.tags(op.input(index)))
                .flatten()
        });
        let field = (op.constant(0) as u32, op.constant(1) as u32);
        let cancels = matches!(op.opcode, Xor | Eqv | AndNot | OrNot | Sub)
            || matches!(
                op.opcode,
                Lanewise(crate::ir::Lanewise::SaturatingSub { .. })
            );
        if cancels && self.facts.same(op.input(0), op.input(1)) {
            return None;
        }

        let emit = &mut *self.emit;
        match op.opcode {
            Mov | Not => a,
            Xor | Eqv => emit.union(shape, a, b),
            And | Nand => self.masked(op, [a, b], [0x00, 0x00]),
            AndNot => self.masked(op, [a, b], [0x00, 0xff]),
            Or | Nor => self.masked(op, [a, b], [0xff, 0xff]),
            OrNot => self.masked(op, [a, b], [0xff, 0x00]),

            Add | Sub if demand == Demand::Union => emit.union(shape, a, b),
            Add | Sub | Mul | Neg => {
                let both = emit.union(shape, a, b);
                emit.carry_left(shape, both, demand.bytes())
            }
            Lanewise(_) => {
                let both = emit.union(shape, a, b);
                emit.smear(shape, both)
            }
            PopCount => {
                let all = emit.smear(shape, a);
                emit.keep(shape, all, 0xff)
            }

            Shift(self::Shift::Left)
                if demand == Demand::Union && scales_an_index(op, self.block) =>
            {
                a
            }
            Shift(shift) => self.shift(op, shift, a, b),
            ShiftLanes(shift) => emit.shift_by_constant(shape, a, shift, field.0),
            Deposit => emit.deposit(shape, a, b, field),
            Extract { signed } => emit.extract(shape, a, field, signed),
            Extract2 => {
                let low = emit.shift_by_constant(shape, a, self::Shift::Right, field.0);
                let rest = 8 * shape.lane - field.0;
                let high = emit.shift_by_constant(shape, b, self::Shift::Left, rest);
                emit.union(shape, low, high)
            }
            Extend { from, signed } => emit.extend(shape, a, from.into(), signed),
            Widen { signed } => {
                let wide = emit.op(Widen { signed: false }, shape, &[a?], &[]);
                emit.extend(shape, Some(wide), 4, signed)
            }
            LowHalf | HighHalf | Dup => Some(emit.op(op.opcode, shape, &[a?], &[])),
            Bswap(size) => {
                let signed = op.constant(0) & BSWAP_SIGN_EXTEND != 0;
                let swapped = self.swap(shape, a, size.into());
                self.emit.extend(shape, swapped, size.into(), signed)
            }

            SetCond | NegSetCond | CompareLanes => None,
            MovCond => self.choose(shape, [op.input(0), op.input(1)], op.constant(0), [c, d]),
            // The count is clean (rule 2). If the first input is zero, the result is the second
            // input.
            LeadingZeros | TrailingZeros => {
                let zero = emit.constant(op.ty, 0);
                self.choose(shape, [op.input(0), zero], EQUAL, [b, None])
            }

            Add2
            | Sub2
            | MulWide { .. }
            | DupEnv
            | LoadEnv { .. }
            | StoreEnv { .. }
            | Load
            | Store
            | Call
            | Label
            | InstructionStart
            | Control
            | Track
            | Model => {
                unreachable!("{:?} has a rule of its own", op.opcode)
            }
        }
    }

    /// The rule for AND, OR and their variants. Where input `i` is a constant whose byte equals
    /// `decisive[i]`, such as 0x00 for AND, the result's byte is fixed and therefore clean.
    fn masked(&mut self, op: &Op, tags: [Tags; 2], decisive: [u8; 2]) -> Tags {
        let shape = Shape::of(op);
        let mut both = self.emit.union(shape, tags[0], tags[1]);
        for (input, byte) in op.all_inputs().zip(decisive) {
            if let Some(value) = self.facts.constant(input) {
                both = self
                    .emit
                    .keep_in_word(shape, both, bytes_other_than(byte, value));
            }
        }
        both
    }

    /// Moves the tags as the value moves. A tainted count taints the whole result.
    fn shift(&mut self, op: &Op, shift: Shift, value: Tags, count: Tags) -> Tags {
        let shape = Shape::of(op);
        if let Some(bits) = self.facts.constant(op.input(1)) {
            let bits = bits as u32 % (8 * shape.lane);
            return self.emit.shift_by_constant(shape, value, shift, bits);
        }
        let moved = self.emit.shift_by(shape, value, shift, op.input(1));
        let by_count = self.emit.fill_from(shape, count, 0, 0);
        self.emit.union(shape, moved, by_count)
    }

    /// Selects one of `tags` at run time, by the same condition that selects the value.
    fn choose(&mut self, shape: Shape, compared: [Temp; 2], cond: u64, tags: [Tags; 2]) -> Tags {
        tags[0].or(tags[1])?;
        let [yes, no] = tags.map(|tags| self.emit.or_zero(shape.ty, tags));
        let inputs = [compared[0], compared[1], yes, no];
        Some(self.emit.op(Opcode::MovCond, shape, &inputs, &[cond]))
    }

    fn swap(&mut self, shape: Shape, tags: Tags, size: u32) -> Tags {
        let flags = if size < shape.lane {
            BSWAP_ZERO_EXTEND
        } else {
            0
        };
        Some(
            self.emit
                .op(Opcode::Bswap(size as u8), shape, &[tags?], &[flags]),
        )
    }

    /// The rule for arithmetic with a low and a high output. Tags carry from the low half into the
    /// high half.
    fn double_width(&mut self, op: &Op) {
        let shape = Shape::of(op);
        let tags: Vec<Tags> = op.all_inputs().map(|input| self.tags(input)).collect();
        let (low, high) = match tags[..] {
            [a_low, a_high, b_low, b_high] => (
                self.emit.union(shape, a_low, b_low),
                self.emit.union(shape, a_high, b_high),
            ),
            _ => (self.emit.union(shape, tags[0], tags[1]), None),
        };
        let low = self.unless_it_counts_bytes(op, low);
        let low = self.emit.carry_left(shape, low, 8);
        let high = self.emit.carry_left(shape, high, 8);
        let carried = self.emit.fill_from(shape, low, shape.lane - 1, 0);
        let high = self.emit.union(shape, high, carried);
        self.set_tags(op.output(1), high);
        self.set_tags(op.output(0), low);
    }

    /// Makes the tags of a 64-bit `imul` clean if either factor is [`COUNTS_MASKED_BYTES`].
    fn unless_it_counts_bytes(&mut self, op: &Op, tags: Tags) -> Tags {
        if op.opcode != (Opcode::MulWide { signed: true }) || op.ty != ValueType::I64 {
            return tags;
        }
        op.all_inputs().fold(tags, |tags, factor| {
            tags?;
            let counter = self.emit.constant(op.ty, COUNTS_MASKED_BYTES);
            self.choose(Shape::of(op), [factor, counter], EQUAL, [None, tags])
        })
    }

    fn load_env(&mut self, op: &Op) -> Result<Tags, Error> {
        let Some(offset) = self.shadow_offset(op, op.input(0))? else {
            return Ok(None);
        };
        let (shape, env) = (Shape::of(op), self.env);
        Ok(match op.opcode {
            Opcode::LoadEnv {
                size: Some(size),
                signed: true,
            } => {
                let unsigned = Opcode::LoadEnv {
                    size: Some(size),
                    signed: false,
                };
                let tags = self.emit.op(unsigned, shape, &[env], &[offset]);
                self.emit.extend(shape, Some(tags), size.into(), true)
            }
            same => Some(self.emit.op(same, shape, &[env], &[offset])),
        })
    }

    fn store_env(&mut self, op: &Op) -> Result<(), Error> {
        if let Some(offset) = self.shadow_offset(op, op.input(1))? {
            let tags = self.tags(op.input(0));
            let tags = self.emit.or_zero(op.ty, tags);
            self.emit
                .push(Op::new(op.opcode, op.ty, &[], &[tags, self.env], &[offset]));
        }
        Ok(())
    }

    /// Passes the address's tags in [`slot::TAGS`], and reads the loaded value's tags from there
    /// afterwards. The engine is called only if the access touches taint, and applies rules 3 and
    /// 4.
    fn load(&mut self, op: &Op) {
        let (shape, access) = (Shape::of(op), op.access());
        let address = self.tags(op.input(0));
        self.write_slot(slot::TAGS, ValueType::I64, address);
        if access.size == 16 {
            self.write_slot(slot::TAGS + 1, ValueType::I64, None);
        }
        self.track(op, address.is_none());

        self.emit.before += 1;
        let size = access.size.min(8);
        for (half, output) in op.all_outputs().enumerate() {
            let half = if access.swapped {
                usize::from(op.outputs) - 1 - half
            } else {
                half
            };
            let mut tags = self.read_slot(slot::TAGS + half as u32, shape.ty);
            if access.swapped {
                tags = self.swap(shape, tags, size);
            }
            if access.signed {
                tags = self.emit.extend(shape, tags, size, true);
            }
            self.set_tags(output, tags);
        }
    }

    /// Passes the stored value's tags in [`slot::TAGS`].
    fn store(&mut self, op: &Op) {
        let (shape, access) = (Shape::of(op), op.access());
        let (size, halves) = (access.size.min(8), usize::from(op.inputs) - 1);
        for (half, input) in op.all_inputs().take(halves).enumerate() {
            let half = if access.swapped {
                halves - 1 - half
            } else {
                half
            };
            let tags = self.tags(input);
            let tags = if access.swapped {
                self.swap(shape, tags, size)
            } else {
                self.emit.keep(shape, tags, low_bytes(size))
            };
            self.write_slot(slot::TAGS + half as u32, shape.ty, tags);
        }
        self.track(op, false);
    }

    /// Marks the access `op` as tracked. Its route is filled in when the instruction ends.
    fn track(&mut self, op: &Op, has_clean_address: bool) {
        let constants = [0, has_clean_address.into()];
        self.emit
            .push(Op::new(Opcode::Track, op.ty, &[], &[], &constants));
    }
}
