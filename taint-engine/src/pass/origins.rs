//! Moves each register's origin along with its value, and gives each access its route.
//!
//! Within an instruction this is worked out here, once. Only a move between registers costs ops:
//! an origin from memory is set by the engine, and only when the load meets taint.

use super::Rewrite;
use super::emit::Shape;
use super::facts::Value;
use crate::cpu::{RAX, RDX, slot};
use crate::flows::{Cells, Route};
use crate::helpers::{Helper, Model};
use crate::ir::{BELOW, EQUAL, Kind, Op, Opcode, Temp, Type};

const REGISTERS: usize = Cells::COUNT as usize - 1;
/// After the registers comes QEMU's scratch operand, which lasts for one instruction.
const SCRATCH: usize = REGISTERS;
/// A write to all of a register's low 16 bytes is taken to replace its value.
const WHOLE: u64 = 0xffff;

/// An access or port I/O of the instruction under way.
struct Pending {
    /// The index among the additions of its `Track`; `None` for a port.
    track: Option<usize>,
    from: Cells,
    is_load: bool,
}

/// What each value of one instruction is made from.
#[derive(Default)]
pub struct Origins {
    of_temp: Vec<Cells>,
    /// For each register: what has been written to it, and to which of its bytes.
    written: Vec<(Cells, u64)>,
    pending: Vec<Pending>,
    /// The index of the instruction's first op, its address, and where its additions begin.
    start: (usize, u64, usize),
}

impl Origins {
    pub fn start(&mut self, temp_count: usize) {
        self.of_temp.clear();
        self.of_temp.resize(temp_count, Cells::NONE);
        self.written.clear();
        self.written.resize(REGISTERS + 1, (Cells::NONE, 0));
        self.pending.clear();
        self.start = (0, 0, 0);
    }

    fn of_register(&self, index: usize) -> Cells {
        let (sources, bytes) = self.written[index];
        if bytes & WHOLE == WHOLE || index == SCRATCH {
            sources
        } else {
            sources | Cells::one(index as u32)
        }
    }

    fn write(&mut self, index: usize, sources: Cells, bytes: u64) {
        self.written[index].0 |= sources;
        self.written[index].1 |= bytes;
    }
}

impl Rewrite<'_> {
    /// Comes after the op's rule, which has added its `Track` from `first_addition` on.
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
            Opcode::Load if track.is_none() => Cells::NONE,
            Opcode::Load => self.access(track, self.sources(op.all_inputs()), true),
            Opcode::Store => {
                let value = op.all_inputs().take(usize::from(op.inputs) - 1);
                self.access(track, self.sources(value), false)
            }
            Opcode::LoadEnv { .. } | Opcode::DupEnv => self
                .register_behind(op.input(0), op.constant(0))
                .map_or(Cells::NONE, |(index, _)| self.origins.of_register(index)),
            Opcode::StoreEnv { size } => {
                if let Some((index, offset)) = self.register_behind(op.input(1), op.constant(0)) {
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

    /// Emits the moves of the instruction that has just ended, ahead of all its other additions.
    pub(super) fn end_instruction(&mut self) {
        let (start, pc, first_addition) = self.origins.start;
        let first_new = self.emit.additions.ops.len();
        self.emit.next_op(start);

        let (mut loaded, mut moves) = (Cells::NONE, Vec::new());
        for index in 0..REGISTERS {
            if self.origins.written[index].1 == 0 {
                continue;
            }
            let (cell, sources) = (Cells::one(index as u32), self.origins.of_register(index));
            if sources.meets(Cells::LOADED) {
                loaded |= cell;
            }
            if self.samples && cell.meets(Cells::GENERAL) {
                continue;
            }
            let sources = sources.without(Cells::LOADED);
            // A general register's stale origin is never chosen, as its shadow is clean.
            if sources != cell && (sources != Cells::NONE || !cell.meets(Cells::GENERAL)) {
                moves.push((index as u32, self.choose_origin(sources, cell)));
            }
        }
        for (cell, origin) in moves {
            self.write_slot(slot::ORIGINS + cell, Type::I64, origin);
        }

        while let Some(pending) = self.origins.pending.pop() {
            let (from, to) = (pending.from, loaded);
            let to = if pending.is_load { to } else { Cells::NONE };
            if from.meets(Cells::LOADED) && from != Cells::LOADED {
                // If the load is clean it sets no origin, and an earlier one must not pass for it.
                self.write_slot(slot::ORIGINS + REGISTERS as u32, Type::I64, None);
            }
            let route = u64::from(self.sites.routes.intern(Route { from, to }));
            match pending.track {
                Some(track) => self.emit.additions.ops[track].1.args[0] = route,
                None => {
                    let route = self.emit.constant(Type::I64, route);
                    self.write_slot(slot::PORT_ROUTE, Type::I64, Some(route));
                    let pc = self.emit.constant(Type::I64, pc);
                    self.write_slot(slot::PORT_PC, Type::I64, Some(pc));
                }
            }
        }
        self.origins.written.fill((Cells::NONE, 0));
        let additions = &mut self.emit.additions.ops;
        let count = additions.len() - first_new;
        if count > 0 {
            additions[first_addition..].rotate_right(count);
        }
    }

    /// That of a general register that is tainted, or else the latest. `own` has the last claim.
    fn choose_origin(&mut self, sources: Cells, own: Cells) -> Option<Temp> {
        let first = own.indices().filter(|_| sources.meets(own));
        let mut chosen = None;
        for cell in first.chain(sources.without(own).indices()) {
            let origin = self.read_slot(slot::ORIGINS + cell, Type::I64)?;
            let Some(before) = chosen.replace(origin) else {
                continue;
            };
            let (inputs, condition) = if Cells::one(cell).meets(Cells::GENERAL) {
                let tags = self.shadow(self.general(cell))?;
                let clean = self.emit.constant(Type::I64, 0);
                ([tags, clean, before, origin], EQUAL)
            } else {
                ([before, origin, origin, before], BELOW)
            };
            let choose = Opcode::MovCond;
            chosen = Some(self.emit.op(choose, Shape::I64, &inputs, &[condition]));
        }
        chosen
    }

    fn access(&mut self, track: Option<usize>, from: Cells, is_load: bool) -> Cells {
        self.origins.pending.push(Pending {
            track,
            from,
            is_load,
        });
        Cells::LOADED
    }

    fn through_helper(&mut self, op: &Op) -> Cells {
        let scalars = self.sources(op.all_inputs());
        match self.block.helpers[op.constant(0) as usize] {
            Helper::PortIn => self.access(None, Cells::NONE, true),
            Helper::PortOut(_) => self.access(None, self.sources([op.input(2)]), false),
            Helper::Divides(_) => {
                let results = [RAX, RDX].map(|number| self.general(number));
                let all = scalars | self.sources(results);
                for result in results {
                    self.set_sources(result, all);
                }
                Cells::NONE
            }
            Helper::Modelled(Model::X87(_)) => {
                let stack = Cells::X87.indices().next().unwrap_or_default() as usize;
                self.origins.write(stack, scalars, 1);
                self.origins.of_register(stack)
            }
            // The engine sees these accesses, with their registers.
            Helper::Modelled(Model::Memory(_)) => Cells::NONE,
            Helper::Modelled(_) => {
                let registers = op
                    .all_inputs()
                    .filter_map(|input| self.register_behind(input, 0));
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
            _ => Cells::NONE,
        }
    }

    fn sources(&self, temps: impl IntoIterator<Item = Temp>) -> Cells {
        let of = |temp: Temp| match self.general_behind(temp) {
            Some(index) => self.origins.of_register(index),
            None => self.origins.of_temp[temp.index()],
        };
        (temps.into_iter()).fold(Cells::NONE, |all, temp| all | of(temp))
    }

    fn set_sources(&mut self, temp: Temp, sources: Cells) {
        let is_clean = self.is_clean[temp.index()];
        let sources = if is_clean { Cells::NONE } else { sources };
        match (
            self.general_behind(temp),
            self.block.temps[temp.index()].kind,
        ) {
            (Some(index), _) => self.origins.written[index] = (sources, WHOLE),
            (None, Kind::Global(_)) => {}
            (None, _) => self.origins.of_temp[temp.index()] = sources,
        }
    }

    fn general_behind(&self, temp: Temp) -> Option<usize> {
        match self.block.temps[temp.index()].kind {
            Kind::Global(offset) if self.layout.holds_data(offset) => {
                Some(Cells::at(self.layout, offset).indices().next()? as usize)
            }
            _ => None,
        }
    }

    /// The register at `offset` from the pointer `base`, and how far into it that is.
    fn register_behind(&mut self, base: Temp, offset: u64) -> Option<(usize, u32)> {
        let Value::Env(base) = self.facts.value(base) else {
            return None;
        };
        let offset = base.wrapping_add(offset as u32);
        if self.layout.is_general(offset) || !self.layout.holds_data(offset) {
            return None;
        }
        let index = Cells::at(self.layout, offset).indices().next();
        let within = match self.layout.vector_at(offset) {
            Some(number) => (offset - self.layout.vector(number)).min(32),
            // One x87 register never replaces the whole stack.
            None => 16,
        };
        Some((index.map_or(SCRATCH, |index| index as usize), within))
    }
}
