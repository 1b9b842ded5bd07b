//! The instrumentation pass, which adds the ops that propagate tags to a block.
//!
//! Each temp that can hold taint gets a *shadow* temp of the same size, which holds one tag for
//! each of its bytes. For each op of the block, the pass adds *shadow ops* that compute the tags of
//! the result. QEMU then optimises and compiles both together. For `xor rax, rbx`:
//!
//! ```text
//! Or   shadow_rax, shadow_rax, shadow_rbx    added
//! Xor  rax, rax, rbx
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | `rules` | States the taint policy, and has the rule for each op. Read it first. |
//! | `emit`, `shifts` | Provide the primitives that the rules are built from. |
//! | `calls`, `models` | Handle calls to QEMU's helpers. |
//! | `demand` | Finds the tags that nothing reads, so that they are not computed. |
//! | `facts` | Finds constants and equal values, so that `xor rax, rax` is clean. |
//! | `origins` | Adds the ops that the flow log needs. |

mod calls;
mod demand;
mod emit;
mod facts;
mod models;
mod origins;
mod rules;
mod shifts;

use demand::Demands;
use emit::{Emitter, Shape, Tags};
use facts::{Facts, Value};
use origins::Origins;

use crate::cpu::Layout;
use crate::helpers::CallSites;
use crate::ir::{Additions, Block, Op, Opcode, Temp, TempKind, ValueType};

/// The block has a shape that QEMU's x86 front end is not expected to produce, so its taint cannot
/// be tracked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "QEMU generated code that uses a host pointer which the taint engine cannot follow; \
         this is a bug in linger, so please report it"
    )]
    UnknownPointer,
    #[error(
        "QEMU generated code that accesses a general register as memory, which cannot be tracked; \
         this is a bug in linger, so please report it"
    )]
    RegisterInMemory,
    #[error(
        "QEMU called a helper with more scalar arguments than the taint engine supports; \
         this is a bug in linger, so please report it"
    )]
    TooManyArguments,
}

/// Instruments blocks. Reuse one value for all of them, as it keeps its buffers.
pub struct Pass {
    layout: Layout,
    demands: Demands,
    facts: Facts,
    origins: Origins,
    emit: Emitter,
}

impl Pass {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            demands: Demands::default(),
            facts: Facts::default(),
            origins: Origins::default(),
            emit: Emitter::default(),
        }
    }

    /// Returns the temps and ops to add to `block`.
    ///
    /// The block must have a temp for `env`, and a global for each general register and for its
    /// shadow. If `samples` is true, the block is for use while the flow log is sampling, and does
    /// not update the origins of the general registers.
    pub fn instrument(
        &mut self,
        block: &Block,
        samples: bool,
        sites: &mut CallSites,
    ) -> Result<&Additions, Error> {
        self.demands.analyse(block, &self.layout);
        self.facts.start(block);
        self.origins.start(block.temps.len());
        self.emit.start(block.temps.len());

        let mut rewrite = Rewrite {
            block,
            layout: &self.layout,
            pinned: &self.demands.pinned,
            facts: &mut self.facts,
            origins: &mut self.origins,
            emit: &mut self.emit,
            sites,
            samples,
            env: find(block, TempKind::Env),
            shadows: vec![None; block.temps.len()],
            is_clean: vec![false; block.temps.len()],
        };
        for (index, op) in block.ops.iter().enumerate() {
            rewrite.emit.next_op(index);
            let first_addition = rewrite.emit.additions.ops.len();
            rewrite.apply_rule(op, self.demands.of_op[index])?;
            rewrite.follow_origins(index, op, first_addition);
            rewrite.facts.learn(op, block);
        }
        rewrite.end_instruction();
        Ok(&self.emit.additions)
    }
}

fn find(block: &Block, kind: TempKind) -> Temp {
    let index = block.temps.iter().position(|temp| temp.kind == kind);
    Temp(index.unwrap_or_else(|| panic!("the block has no {kind:?}")) as u32)
}

/// The state of the pass while it instruments one block.
struct Rewrite<'a> {
    block: &'a Block,
    layout: &'a Layout,
    pinned: &'a [bool],
    facts: &'a mut Facts,
    origins: &'a mut Origins,
    emit: &'a mut Emitter,
    sites: &'a mut CallSites,
    samples: bool,
    env: Temp,
    /// The shadow of each temp, which is created on first use.
    shadows: Vec<Option<Temp>>,
    /// Whether each temp is known to be untainted at this point, so that it needs no shadow ops.
    is_clean: Vec<bool>,
}

impl Rewrite<'_> {
    fn general(&self, number: u32) -> Temp {
        find(self.block, TempKind::Global(self.layout.general(number)))
    }

    /// Returns the shadow of `temp`, or `None` if the temp can never be tainted.
    fn shadow(&mut self, temp: Temp) -> Option<Temp> {
        if self.shadows[temp.index()].is_none() {
            let info = self.block.temps[temp.index()];
            self.shadows[temp.index()] = match info.kind {
                TempKind::Scratch | TempKind::Local => Some(self.emit.new_temp(info.kind, info.ty)),
                TempKind::Global(offset) if self.layout.holds_data(offset) => Some(find(
                    self.block,
                    TempKind::Global(self.layout.shadow + offset),
                )),
                TempKind::Global(_) | TempKind::Env | TempKind::Constant(_) => None,
            };
        }
        self.shadows[temp.index()]
    }

    fn tags(&mut self, temp: Temp) -> Tags {
        if self.is_clean[temp.index()] {
            None
        } else if self.pinned[temp.index()] {
            self.shadow(temp)
        } else {
            // If the temp has no shadow yet, no tags that anything needs were written to it.
            self.shadows[temp.index()]
        }
    }

    fn set_tags(&mut self, temp: Temp, tags: Tags) {
        self.is_clean[temp.index()] = tags.is_none();
        if tags.is_none() && !self.pinned[temp.index()] {
            return;
        }
        if let Some(shadow) = self.shadow(temp) {
            self.emit
                .assign(shadow, self.block.temps[temp.index()].ty, tags);
        }
    }

    /// Marks the outputs of `op` as clean, because nothing reads their tags.
    fn ignore(&mut self, op: &Op) {
        op.all_outputs()
            .for_each(|output| self.set_tags(output, None));
    }

    /// Handles a label, where other paths join and a pinned temp may therefore be tainted.
    fn forget_what_is_clean(&mut self) {
        for (is_clean, pinned) in self.is_clean.iter_mut().zip(self.pinned) {
            *is_clean = !pinned;
        }
    }

    /// For an op that accesses the CPU's state through the pointer `base`, returns the offset of
    /// that state's shadow from `env`, or `None` if it cannot be tainted.
    fn shadow_offset(&mut self, op: &Op, base: Temp) -> Result<Option<u64>, Error> {
        let Value::Env(base) = self.facts.value(base) else {
            return Err(Error::UnknownPointer);
        };
        let offset = base.wrapping_add(op.constant(0) as u32);
        if self.layout.is_general(offset) {
            return Err(Error::RegisterInMemory);
        }
        Ok(self
            .layout
            .holds_data(offset)
            .then(|| (self.layout.shadow + offset).into()))
    }

    fn widened(&mut self, ty: ValueType, value: Option<Temp>) -> Option<Temp> {
        match value? {
            narrow if ty == ValueType::I32 => {
                let widen = Opcode::Widen { signed: false };
                Some(self.emit.op(widen, Shape::I64, &[narrow], &[]))
            }
            wide => Some(wide),
        }
    }

    fn write_slot(&mut self, index: u32, ty: ValueType, value: Option<Temp>) {
        let value = self.widened(ty, value);
        self.write_word(self.layout.slot(index), value);
    }

    fn read_slot(&mut self, index: u32, ty: ValueType) -> Tags {
        self.read_word(self.layout.slot(index), ty)
    }

    /// Emits a 64-bit store at `offset` from `env`. A `value` of `None` stores zero.
    fn write_word(&mut self, offset: u32, value: Option<Temp>) {
        let inputs = [self.emit.or_zero(ValueType::I64, value), self.env];
        let store = Opcode::StoreEnv { size: None };
        (self.emit).push(Op::new(
            store,
            ValueType::I64,
            &[],
            &inputs,
            &[offset.into()],
        ));
    }

    fn read_word(&mut self, offset: u32, ty: ValueType) -> Tags {
        let load = Opcode::LoadEnv {
            size: None,
            signed: false,
        };
        Some((self.emit).op(load, Shape::scalar(ty), &[self.env], &[offset.into()]))
    }
}
