//! Models of QEMU's helpers: the C functions that carry out its harder instructions.
//!
//! A model runs just before its helper, while the operands still stand. One for a helper that
//! reaches memory only plans the [`Transfers`], which happen as the accesses do, so a fault
//! halfway leaves the shadow true.

mod scalar;
mod table;
mod transfers;
mod vector;
mod x87;

use std::collections::HashMap;

pub use scalar::Scalar;
pub use table::entry;
pub use transfers::{Memory, Transfers};
pub use vector::Vector;
pub use x87::X87;

use crate::cpu::{Cpu, little_endian, slot};
use crate::flows::Routes;
use crate::tag;

/// What a helper does to data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helper {
    /// Its result is clean, and so is whatever it stores, such as an interrupt frame.
    MovesNoData,
    /// The same, and it overwrites these general registers.
    Clears(&'static [u32]),
    /// `div` and `idiv`, by a value of this many bytes.
    Divides(u8),
    /// The decimal adjustments.
    AdjustsAx,
    PortIn,
    PortOut(u8),
    Modelled(Model),
}

impl Helper {
    /// Whether it can bring taint in from a port or from memory, and cannot be restarted then.
    pub fn needs_tracking(self) -> bool {
        matches!(
            self,
            Self::PortIn
                | Self::PortOut(_)
                | Self::Modelled(Model::Memory(_) | Model::Conservative)
        )
    }

    pub(crate) fn reads_arguments(self) -> bool {
        matches!(
            self,
            Self::Divides(_) | Self::PortOut(_) | Self::Modelled(_)
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Model {
    Scalar(Scalar),
    /// With the size of its registers.
    Vector(Vector, u8),
    X87(X87),
    Memory(Memory),
    /// Every input taints every output, nothing is cleared, and the call counts as a loss.
    Conservative,
    /// After `out`: a device that keeps the tags, or sends them on, has taken them.
    PortWritten,
    /// After a helper whose model left work to do.
    Sequel,
}

impl Model {
    pub(crate) fn has_sequel(self) -> bool {
        matches!(self, Self::Memory(_) | Self::X87(X87::MayPush { .. }))
    }
}

/// One of a helper's arguments, `env` aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    /// A pointer to this offset from `env`.
    Register(u32),
    Constant(u64),
    /// A value in this slot, with its tags in the next.
    Slot(u32),
}

/// A model with its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub model: Model,
    pub arguments: Vec<Argument>,
}

/// Numbers sites, for generated code to name them by. Equal sites share a number.
#[derive(Default)]
pub struct Sites {
    all: Vec<Site>,
    numbers: HashMap<Site, u32>,
    pub routes: Routes,
}

impl Sites {
    pub fn intern(&mut self, site: Site) -> u32 {
        *self.numbers.entry(site).or_insert_with_key(|site| {
            self.all.push(site.clone());
            self.all.len() as u32 - 1
        })
    }

    pub fn get(&self, number: u32) -> &Site {
        &self.all[number as usize]
    }
}

/// Something that a model could not follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unmodelled {
    Helper,
    /// Taint was written to a port whose device keeps no tags.
    Port(u16),
}

/// Linux writes whatever is in `al` here, to pass time. Nothing keeps it.
const DELAY_PORT: u16 = 0x80;

impl Site {
    pub fn run(&self, cpu: &mut Cpu, transfers: &mut Transfers) -> Result<(), Unmodelled> {
        let mut call = Call {
            cpu,
            arguments: &self.arguments,
        };
        match self.model {
            Model::Scalar(model) => model.run(&mut call),
            Model::Vector(model, size) => model.run(&mut call, size.into()),
            Model::X87(model) => model.run(&mut call, transfers),
            Model::Memory(model) => model.plan(&mut call, transfers),
            Model::Sequel => transfers.finish(cpu),
            Model::PortWritten => {
                let port = call.value(0) as u16;
                if cpu.slot(slot::TAGS) != 0 && port != DELAY_PORT {
                    return Err(Unmodelled::Port(port));
                }
            }
            Model::Conservative => {
                call.taint_everything();
                return Err(Unmodelled::Helper);
            }
        }
        Ok(())
    }
}

/// A helper that is about to run.
struct Call<'a, 'b> {
    cpu: &'a mut Cpu<'b>,
    arguments: &'a [Argument],
}

impl Call<'_, '_> {
    fn register(&self, index: usize) -> u32 {
        match self.arguments[index] {
            Argument::Register(offset) => offset,
            other => panic!("a model took {other:?} for a register"),
        }
    }

    fn value(&self, index: usize) -> u64 {
        match self.arguments[index] {
            Argument::Constant(value) => value,
            Argument::Slot(slot) => self.cpu.slot(slot),
            other => panic!("a model took {other:?} for a value"),
        }
    }

    /// The tags of a scalar argument.
    fn tags(&self, index: usize) -> [u8; 8] {
        match self.arguments[index] {
            Argument::Slot(slot) => self.cpu.slot(slot + 1).to_le_bytes(),
            _ => [0; 8],
        }
    }

    /// The union of all arguments from `first` on, taking `size` bytes of a register.
    fn union_from(&self, first: usize, size: usize) -> u8 {
        (first..self.arguments.len()).fold(0, |all, index| {
            all | match self.arguments[index] {
                Argument::Register(offset) => tag::union(self.cpu.tags(offset, size)),
                _ => tag::union(&self.tags(index)),
            }
        })
    }

    /// Gives the result's low bytes `tags`; the rest is clean.
    fn set_result(&mut self, tags: &[u8]) {
        let word = little_endian(tags).to_le_bytes();
        self.cpu.slot_tags(8).copy_from_slice(&word);
    }

    fn taint_everything(&mut self) {
        const WIDEST: usize = 32;
        let all = self.union_from(0, WIDEST);
        self.set_result(&[all; 8]);
        if let Some(&Argument::Register(output)) = self.arguments.first() {
            self.cpu.tags_mut(output, WIDEST).fill(all);
        }
    }
}
