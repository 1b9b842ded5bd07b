//! Emits the ops that move each register's origin along with its value, and gives each memory
//! access its route. [`crate::flows`] explains both terms.
//!
//! For each guest instruction, the pass tracks which registers every temp was computed from. At the
//! end of the instruction it knows the sources of each register that was written:
//!
//! | Instruction | Result |
//! |---|---|
//! | `mov rbx, rax` | Ops copy the origin of `rax` to `rbx`. |
//! | `add rbx, rax` | Ops copy that origin only if `rax` is tainted. |
//! | `mov rbx, [rsi]` | The load gets a route to `rbx`. The engine sets the origin. |

use super::Rewrite;
use super::emit::Shape;
use super::facts::Value;
use crate::cpu::{RAX, RDX, slot};
use crate::flows::{RegisterSet, Route};
use crate::helpers::{Helper, Model};
use crate::ir::{BELOW, EQUAL, Op, Opcode, Temp, TempKind, ValueType};

/// The number of members of a [`RegisterSet`] that are registers. The last member is `LOADED`.
const REGISTERS: usize = RegisterSet::COUNT as usize - 1;
/// The index in `Origins::written` of QEMU's scratch operands, which last for one instruction.
const SCRATCH: usize = REGISTERS;
/// A mask of a register's low 16 bytes. Writing all of them counts as replacing its value.
const WHOLE: u64 = 0xffff;

/// A memory access or port I/O of the current instruction, which does not have its route yet.
struct PendingAccess {
    /// The index of the access's `Track` op among the additions. Port I/O has none.
    track: Option<usize>,
    from: RegisterSet,
    is_load: bool,
}

/// The registers from which each value in the current instruction was computed.
#[derive(Default)]
pub struct Origins {
    of_temp: Vec<RegisterSet>,
    /// For each register, the sources of what was written to it and a mask of the written bytes.
    written: Vec<(RegisterSet, u64)>,
    pending: Vec<PendingAccess>,
    /// The index of the instruction's first op, its guest address, and the index of its first
    /// addition.
    start: (usize, u64, usize),
}

impl Origins {
    pub fn start(&mut self, temp_count: usize) {
        self.of_temp.clear();
        self.of_temp.resize(temp_count, RegisterSet::NONE);
        self.written.clear();
        self.written.resize(REGISTERS + 1, (RegisterSet::NONE, 0));
        self.pending.clear();
        self.start = (0, 0, 0);
    }

    /// Returns the sources of a register's current value. They include the register itself unless
    /// this instruction has replaced it.
    fn of_register(&self, index: usize) -> RegisterSet {
        let (sources, bytes) = self.written[index];
        if bytes & WHOLE == WHOLE || index == SCRATCH {
            sources
        } else {
            sources | RegisterSet::one(index as u32)
        }
    }

    fn write(&mut self, index: usize, sources: RegisterSet, bytes: u64) {
        self.written[index].0 |= sources;
        self.written[index].1 |= bytes;
    }
}

impl Rewrite<'_> {
    /// Records the sources of the outputs of `op`. Call this after the op's rule, whose additions
    /// start at index `first_addition`.
    pub(super) fn follow_origins(&mut self, index: usize, op: &Op, first_addition: usize) {
        let mut additions = self.emit.additions.ops[first_addition..].iter();
        let track = additions.position(|(_, op)| op.opcode == Opcode::Track);
        let track = track.map(|position| first_addition + position);
        let result = match op.opcode {
            Opcode::InstructionStart => {
                self.end_instruction();
                self.origins.start = (index + 1, op.constant(0), self.emit.additions.ops.len());
                return;
            }
            Opcode::Load if track.is_none() => RegisterSet::NONE,
            Opcode::Load => self.access(track, self.sources(op.all_inputs()), true),
            Opcode::Store => {
                let value = op.all_inputs().take(usize::from(op.inputs) - 1);
                self.access(track, self.sources(value), false)
            }
            Opcode::LoadEnv { .. } | Opcode::DupEnv => self
                .register_at(op.input(0), op.constant(0))
                .map_or(RegisterSet::NONE, |(index, _)| {
                    self.origins.of_register(index)
                }),
            Opcode::StoreEnv { size } => {
                if let Some((index, offset)) = self.register_at(op.input(1), op.constant(0)) {
                    let size = size.map_or(op.ty.bytes(), u32::from);
                    let sources = self.sources([op.input(0)]);
                    self.origins
                        .write(index, sources, ((1 << size) - 1) << offset);
                }
                return;
            }
            Opcode::MovCond => self.sources(op.all_inputs().skip(2)),
            Opcode::Call => self.through_helper(op),
            _ => self.sources(op.all_inputs()),
        };
        for output in op.all_outputs() {
            self.set_sources(output, result);
        }
    }

    /// Fills in the routes of the instruction that has just ended, and emits its moves of origins.
    /// The moves are placed before its other additions, so that they see the registers' old tags
    /// and a tainted load can override them.
    pub(super) fn end_instruction(&mut self) {
        let (start, pc, first_addition) = self.origins.start;
        let first_new = self.emit.additions.ops.len();
        self.emit.next_op(start);

        let (mut loaded, mut moves) = (RegisterSet::NONE, Vec::new());
        for index in 0..REGISTERS {
            if self.origins.written[index].1 == 0 {
                continue;
            }
            let (register, sources) = (
                RegisterSet::one(index as u32),
                self.origins.of_register(index),
            );
            if sources.meets(RegisterSet::LOADED) {
                loaded |= register;
            }
            if self.samples && register.meets(RegisterSet::GENERAL) {
                continue;
            }
            let sources = sources.without(RegisterSet::LOADED);
            // A general register that is overwritten with clean data can keep its stale origin,
            // because the origins of untainted general registers are ignored.
            if sources != register
                && (sources != RegisterSet::NONE || !register.meets(RegisterSet::GENERAL))
            {
                moves.push((index as u32, self.choose_origin(sources, register)));
            }
        }
        for (register, origin) in moves {
            self.write_slot(slot::ORIGINS + register, ValueType::I64, origin);
        }

        while let Some(pending) = self.origins.pending.pop() {
            let (from, to) = (pending.from, loaded);
            let to = if pending.is_load {
                to
            } else {
                RegisterSet::NONE
            };
            if from.meets(RegisterSet::LOADED) && from != RegisterSet::LOADED {
                // An untainted load sets no origin, so clear the one that an earlier load left.
                self.write_slot(slot::ORIGINS + REGISTERS as u32, ValueType::I64, None);
            }
            let route = u64::from(self.sites.routes.intern(Route { from, to }));
            match pending.track {
                Some(track) => self.emit.additions.ops[track].1.args[0] = route,
                None => {
                    let route = self.emit.constant(ValueType::I64, route);
                    self.write_slot(slot::PORT_ROUTE, ValueType::I64, Some(route));
                    let pc = self.emit.constant(ValueType::I64, pc);
                    self.write_slot(slot::PORT_PC, ValueType::I64, Some(pc));
                }
            }
        }
        self.origins.written.fill((RegisterSet::NONE, 0));
        let additions = &mut self.emit.additions.ops;
        let count = additions.len() - first_new;
        if count > 0 {
            additions[first_addition..].rotate_right(count);
        }
    }

    /// Emits ops that pick one origin among `sources` at run time. The destination, `own`, is
    /// considered first. A general register replaces the choice so far if it is tainted, and any
    /// other register does if its load is more recent.
    fn choose_origin(&mut self, sources: RegisterSet, own: RegisterSet) -> Option<Temp> {
        let first = own.indices().filter(|_| sources.meets(own));
        let mut chosen = None;
        for register in first.chain(sources.without(own).indices()) {
            let origin = self.read_slot(slot::ORIGINS + register, ValueType::I64)?;
            let Some(before) = chosen.replace(origin) else {
                continue;
            };
            let (inputs, condition) = if RegisterSet::one(register).meets(RegisterSet::GENERAL) {
                let tags = self.shadow(self.general(register))?;
                let clean = self.emit.constant(ValueType::I64, 0);
                ([tags, clean, before, origin], EQUAL)
            } else {
                ([before, origin, origin, before], BELOW)
            };
            let choose = Opcode::MovCond;
            chosen = Some(self.emit.op(choose, Shape::I64, &inputs, &[condition]));
        }
        chosen
    }

    /// Queues an access to get its route, and returns the sources of a value that it loads.
    fn access(&mut self, track: Option<usize>, from: RegisterSet, is_load: bool) -> RegisterSet {
        self.origins.pending.push(PendingAccess {
            track,
            from,
            is_load,
        });
        RegisterSet::LOADED
    }

    /// Records the registers that a helper writes, and returns the sources of its result.
    fn through_helper(&mut self, op: &Op) -> RegisterSet {
        let scalars = self.sources(op.all_inputs());
        match self.block.helpers[op.constant(0) as usize] {
            Helper::PortIn => self.access(None, RegisterSet::NONE, true),
            Helper::PortOut(_) => self.access(None, self.sources([op.input(2)]), false),
            Helper::Divides(_) => {
                let results = [RAX, RDX].map(|number| self.general(number));
                let all = scalars | self.sources(results);
                for result in results {
                    self.set_sources(result, all);
                }
                RegisterSet::NONE
            }
            Helper::Modelled(Model::X87(_)) => {
                let stack = RegisterSet::X87.indices().next().unwrap_or_default() as usize;
                self.origins.write(stack, scalars, 1);
                self.origins.of_register(stack)
            }
            // The engine learns the registers of these accesses from the model, at run time.
            Helper::Modelled(Model::Memory(_)) => RegisterSet::NONE,
            Helper::Modelled(_) => {
                let registers = op
                    .all_inputs()
                    .filter_map(|input| self.register_at(input, 0));
                let registers: Vec<usize> = registers.map(|(index, _)| index).collect();
                let has_destination = op.outputs == 0 && !registers.is_empty();
                let read = registers.iter().skip(has_destination.into());
                let all = read.fold(scalars, |all, &index| all | self.origins.of_register(index));
                if has_destination {
                    let bytes = if registers.len() > 1 { WHOLE } else { 1 };
                    self.origins.write(registers[0], all, bytes);
                }
                all
            }
            _ => RegisterSet::NONE,
        }
    }

    fn sources(&self, temps: impl IntoIterator<Item = Temp>) -> RegisterSet {
        let of = |temp: Temp| match self.general_index(temp) {
            Some(index) => self.origins.of_register(index),
            None => self.origins.of_temp[temp.index()],
        };
        (temps.into_iter()).fold(RegisterSet::NONE, |all, temp| all | of(temp))
    }

    fn set_sources(&mut self, temp: Temp, sources: RegisterSet) {
        let is_clean = self.is_clean[temp.index()];
        let sources = if is_clean { RegisterSet::NONE } else { sources };
        match (
            self.general_index(temp),
            self.block.temps[temp.index()].kind,
        ) {
            (Some(index), _) => self.origins.written[index] = (sources, WHOLE),
            (None, TempKind::Global(_)) => {}
            (None, _) => self.origins.of_temp[temp.index()] = sources,
        }
    }

    /// If `temp` is a general register that can be tainted, returns its index.
    fn general_index(&self, temp: Temp) -> Option<usize> {
        match self.block.temps[temp.index()].kind {
            TempKind::Global(offset) if self.layout.holds_data(offset) => {
                Some(RegisterSet::at(self.layout, offset).indices().next()? as usize)
            }
            _ => None,
        }
    }

    /// Finds the vector, x87 or scratch register at `offset` from the pointer `base`. Returns its
    /// index and the offset within it.
    fn register_at(&mut self, base: Temp, offset: u64) -> Option<(usize, u32)> {
        let Value::Env(base) = self.facts.value(base) else {
            return None;
        };
        let offset = base.wrapping_add(offset as u32);
        if self.layout.is_general(offset) || !self.layout.holds_data(offset) {
            return None;
        }
        let index = RegisterSet::at(self.layout, offset).indices().next();
        let within = match self.layout.vector_at(offset) {
            Some(number) => (offset - self.layout.vector(number)).min(32),
            // This offset is outside `WHOLE`, as writing one x87 register does not replace the
            // stack.
            None => 16,
        };
        Some((index.map_or(SCRATCH, |index| index as usize), within))
    }
}
