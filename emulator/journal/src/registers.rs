//! Flows for registers.
//!
//! Recording every write to a register would cost far too much. So a register gets a flow only when
//! a snapshot finds it tainted, and that flow ends when the register is first seen to have changed.

use std::ops::Range;

use linger_introspection::{Contexts, Tenancy};
use linger_taint_engine::cpu::Cpu;
use linger_taint_engine::flows::{self, Loads, Log, RegisterSet};

use crate::loaders::Loaders;
use crate::spaces::Space;
use crate::stopped::{CpuIndex, StoppedCpu};

/// A register is loaded at least this many bytes at a time, so its offsets are traced in such pieces.
const PIECE_BYTES: usize = 8;

/// A register as it was when it got its flows.
struct Register {
    cpu: CpuIndex,
    /// Its bytes in the CPU's state.
    range: Range<u32>,
    origin: u64,
    tags: Vec<u8>,
}

impl Register {
    fn is_unchanged(&self, cpu: &Cpu) -> bool {
        self.origin == origin_at(cpu, self.range.start)
            && self.tags == cpu.tags(self.range.start, self.range.len())
    }
}

fn origin_at(cpu: &Cpu, offset: u32) -> u64 {
    flows::origin_of(cpu, RegisterSet::at(cpu.layout, offset))
}

/// The registers, of all CPUs, whose flows have not ended yet.
#[derive(Default)]
pub struct RegisterFlows(Vec<Register>);

impl RegisterFlows {
    /// A register's writer is the instruction that loaded its bytes from memory or from a port.
    pub fn begin(
        &mut self,
        stopped: &StoppedCpu,
        loads: &Loads,
        (loaders, contexts): (&mut Loaders, &Contexts),
        log: &mut Log<Tenancy>,
    ) {
        self.end_changed(stopped, log);
        let (index, cpu) = (stopped.index, &stopped.registers);
        for (_, range) in cpu.layout.registers() {
            let tags = cpu.tags(range.start, range.len());
            let has_flows = (self.0.iter()).any(|it| it.cpu == index && it.range == range);
            if has_flows || tags.iter().all(|&tag| tag == 0) {
                continue;
            }
            let cell = RegisterSet::at(cpu.layout, range.start);
            let pieces = tags.chunks(PIECE_BYTES).filter(|_| log.keeps_offsets());
            let offsets = Vec::from_iter(pieces.flat_map(|piece| {
                let offsets = loads.offsets(cpu, cell, piece, stopped.position.ns);
                offsets.into_iter().take(piece.len())
            }));
            for (at, &tag) in tags.iter().enumerate().filter(|(_, tag)| **tag != 0) {
                if let Some((load, parent)) = loads.source(cpu, cell, tag, at) {
                    let loader = loaders.behind(contexts, load.act.author, || Some((load, parent)));
                    let start = Space::Registers(index).at(range.start.into()).plus(at);
                    let place = (start, loader.map_or(0, u64::from));
                    let written = (&[tag][..], offsets.get(at..).unwrap_or_default());
                    log.write(load.act, place, written, &[parent], Tenancy::default);
                    if let Some(loader) = loader {
                        loaders.mark(log, start, &[tag], loader);
                    }
                }
            }
            self.0.push(Register {
                cpu: index,
                origin: origin_at(cpu, range.start),
                tags: tags.to_vec(),
                range,
            });
        }
    }

    pub fn end_changed(&mut self, stopped: &StoppedCpu, log: &mut Log<Tenancy>) {
        let has_changed =
            |it: &mut Register| it.cpu == stopped.index && !it.is_unchanged(&stopped.registers);
        for register in self.0.extract_if(.., has_changed) {
            let start = Space::Registers(register.cpu).at(register.range.start.into());
            log.erase(start, register.range.len(), stopped.position.ns);
        }
    }
}
