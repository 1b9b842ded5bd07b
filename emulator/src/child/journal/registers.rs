//! Flows for the registers that a snapshot finds tainted. Other register contents get none.

use std::ops::Range;

use linger_introspection::Tenancy;
use linger_taint_engine::cpu::Cpu;
use linger_taint_engine::flows::{self, Cells};

use super::{Journal, Space};

/// A register that has flows, as it was when they were made.
pub(super) struct Watched {
    range: Range<u32>,
    origin: u64,
    tags: Vec<u8>,
}

impl Watched {
    fn now(cpu: &Cpu, range: Range<u32>) -> Self {
        Self {
            origin: flows::origin_of(cpu, Cells::at(cpu.layout, range.start)),
            tags: cpu.tags(range.start, range.len()).to_vec(),
            range,
        }
    }

    fn stands(&self, cpu: &Cpu) -> bool {
        self.origin == flows::origin_of(cpu, Cells::at(cpu.layout, self.range.start))
            && self.tags == cpu.tags(self.range.start, self.range.len())
    }
}

impl Journal {
    /// A register's writer is the instruction that loaded its bytes from memory or a port.
    pub fn enter_registers(&mut self, cpu: &Cpu, ns: u64) {
        self.look_at_registers(cpu, ns);
        for (_, range) in cpu.layout.registers() {
            let register = Watched::now(cpu, range.clone());
            let is_known = self.watched.iter().any(|known| known.range == range);
            if is_known || register.tags.iter().all(|&tag| tag == 0) {
                continue;
            }
            let cell = Cells::at(cpu.layout, range.start);
            for (at, &tag) in register.tags.iter().enumerate() {
                let source = (tag != 0).then(|| self.loads.source(cpu, cell, tag, at));
                if let Some((load, parent)) = source.flatten() {
                    let place = (Space::Registers.at(range.start.into()).plus(at), 0);
                    (self.log).write(load.act, place, &[tag], &[parent], Tenancy::default);
                }
            }
            self.watched.push(register);
        }
    }

    /// Nothing reports a write to a register, so its flows end when it is first seen changed.
    pub fn look_at_registers(&mut self, cpu: &Cpu, ns: u64) {
        for gone in self.watched.extract_if(.., |known| !known.stands(cpu)) {
            let start = Space::Registers.at(gone.range.start.into());
            self.log.erase(start, gone.range.len(), ns);
        }
    }
}
