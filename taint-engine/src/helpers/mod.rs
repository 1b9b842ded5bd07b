//! Taint models for QEMU's helpers.
//!
//! QEMU carries out complex instructions, such as `pshufb`, `fadd` and `xsave`, by calling C
//! functions called *helpers*. The pass cannot instrument those, so each has a *model*: code that
//! does to the tags what the helper does to the data. [`entry`] finds the model by the helper's
//! name.
//!
//! A model runs just before its helper, while the operands still have their values. If the helper
//! accesses memory, its model only plans the [`Transfers`], and each tag moves when its access
//! happens. The shadow therefore stays correct if the helper faults halfway.

mod scalar;
mod shuffle;
mod table;
mod transfers;
mod vector;
mod x87;

use std::collections::HashMap;

pub use scalar::Scalar;
pub use table::entry;
pub use transfers::{MemoryModel, Transfers};
pub use vector::Vector;
pub use x87::X87;

use crate::cpu::{Cpu, little_endian, slot};
use crate::flows::Routes;
use crate::tag;

/// What a helper does to data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helper {
    /// The helper's result is clean, and so is anything that it stores, such as an interrupt frame.
    MovesNoData,
    /// Like `MovesNoData`, but the helper also overwrites these general registers with clean
    /// values.
    Clears(&'static [u32]),
    /// `div` or `idiv`, with a divisor of this many bytes.
    Divides(u8),
    /// The decimal adjustments `aaa`, `aas`, `daa` and `das`, which mix the two bytes of `ax`.
    AdjustsAx,
    PortIn,
    /// `out`, with a value of this many bytes.
    PortOut(u8),
    Modelled(Model),
}

impl Helper {
    /// Returns true if a block that calls this helper must always be instrumented. Such a helper
    /// can reach taint through a port or memory, and its instruction cannot be restarted when it
    /// does.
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

/// Work that the engine does at run time, when generated code calls it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Model {
    Scalar(Scalar),
    /// A vector model, with the size of its registers in bytes.
    Vector(Vector, u8),
    X87(X87),
    Memory(MemoryModel),
    /// The fallback for a helper with no exact model. The tags of all arguments go to the result
    /// and to the first register argument, and the call is reported as a loss.
    Conservative,
    /// Runs after `out`. A device that tracks tags has taken them from the slot by then, so any
    /// that remain are reported as a loss.
    PortWritten,
    /// Runs after a helper whose model could not finish before it.
    FollowUp,
    /// Runs before the last round of AES, and moves no tags. Its argument is the round key.
    AesKey {
        is_decryption: bool,
    },
}

impl Model {
    pub(crate) fn has_follow_up(self) -> bool {
        matches!(self, Self::Memory(_) | Self::X87(X87::MayPush { .. }))
    }
}

/// One of a helper's arguments. The `env` argument is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    /// A pointer to the register at this offset from `env`.
    Register(u32),
    Constant(u64),
    /// A value that is passed in this slot, with its tags in the next slot.
    Slot(u32),
}

/// One use of a model, with the arguments that its helper gets there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CallSite {
    pub model: Model,
    pub arguments: Vec<Argument>,
}

/// Assigns numbers to call sites and routes, so that generated code can refer to them. Equal call
/// sites share a number.
#[derive(Default)]
pub struct CallSites {
    all: Vec<CallSite>,
    numbers: HashMap<CallSite, u32>,
    pub routes: Routes,
}

impl CallSites {
    pub fn intern(&mut self, site: CallSite) -> u32 {
        *self.numbers.entry(site).or_insert_with_key(|site| {
            self.all.push(site.clone());
            self.all.len() as u32 - 1
        })
    }

    pub fn get(&self, number: u32) -> &CallSite {
        &self.all[number as usize]
    }
}

/// A place where tracking was not exact, which the caller reports as a loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unmodelled {
    /// A helper with no exact model was called.
    Helper,
    /// Tainted data was written to this port, whose device does not track tags.
    Port(u16),
}

/// Linux writes whatever is in `al` to this port to cause a short delay. No device stores the
/// value.
const DELAY_PORT: u16 = 0x80;

impl CallSite {
    /// If this call comes before the last round of AES, gives the offset of the register with the
    /// round key, and whether the round decrypts.
    pub fn last_aes_round(&self) -> Option<(u32, bool)> {
        match (self.model, &self.arguments[..]) {
            (Model::AesKey { is_decryption }, &[Argument::Register(key)]) => {
                Some((key, is_decryption))
            }
            _ => None,
        }
    }

    pub fn run(&self, cpu: &mut Cpu, transfers: &mut Transfers) -> Result<(), Unmodelled> {
        let mut call = HelperCall {
            cpu,
            arguments: &self.arguments,
        };
        match self.model {
            Model::Scalar(model) => model.run(&mut call),
            Model::Vector(model, size) => model.run(&mut call, size.into()),
            Model::X87(model) => model.run(&mut call, transfers),
            Model::Memory(model) => model.plan(&mut call, transfers),
            Model::AesKey { .. } => {}
            Model::FollowUp => transfers.finish(cpu),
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

/// A model's view of the helper call that is about to happen.
struct HelperCall<'a, 'b> {
    cpu: &'a mut Cpu<'b>,
    arguments: &'a [Argument],
}

impl HelperCall<'_, '_> {
    fn register(&self, index: usize) -> u32 {
        match self.arguments[index] {
            Argument::Register(offset) => offset,
            other => panic!("the model expects a register, but the argument is {other:?}"),
        }
    }

    fn value(&self, index: usize) -> u64 {
        match self.arguments[index] {
            Argument::Constant(value) => value,
            Argument::Slot(slot) => self.cpu.slot(slot),
            other => panic!("the model expects a value, but the argument is {other:?}"),
        }
    }

    /// Returns the tags of a scalar argument.
    fn tags(&self, index: usize) -> [u8; 8] {
        match self.arguments[index] {
            Argument::Slot(slot) => self.cpu.slot(slot + 1).to_le_bytes(),
            _ => [0; 8],
        }
    }

    /// Returns the union of the tags of the arguments from `first` on. For a register argument it
    /// reads `size` bytes.
    fn union_from(&self, first: usize, size: usize) -> u8 {
        (first..self.arguments.len()).fold(0, |all, index| {
            all | match self.arguments[index] {
                Argument::Register(offset) => tag::union(self.cpu.tags(offset, size)),
                _ => tag::union(&self.tags(index)),
            }
        })
    }

    /// Sets the tags of the low bytes of the helper's return value, and makes the other bytes
    /// clean.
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
