//! Remembers which of a program's instructions had loaded a register that the kernel saves and restores.
//!
//! The kernel is the last writer of such a register, but whether it was is chance: another task had to
//! run. What a baseline must recognise is the program's own load.

use linger_introspection::{ContextId, Contexts, VirtAddr};
use linger_records::FlowId;
use linger_taint_engine::flows::{Author, Load, Location, Log, WIDEST};
use rustc_hash::FxHashMap;

use crate::spaces::Actor;

/// Has an entry for each flow in which the kernel only passed on what a program had in a register.
#[derive(Default)]
pub(crate) struct Loaders(FxHashMap<FlowId, ContextId>);

impl Loaders {
    pub fn of(&self, flow: FlowId) -> Option<ContextId> {
        self.0.get(&flow).copied()
    }

    /// Gives the program's load behind a byte that `writer` writes, if `writer` is the kernel. `source`
    /// finds the byte's latest load and the flow that this read.
    pub fn behind<'a>(
        &self,
        contexts: &Contexts,
        writer: Author,
        source: impl FnOnce() -> Option<(&'a Load, Option<FlowId>)>,
    ) -> Option<ContextId> {
        let of_program = |author: Author| match Actor::of(author) {
            Actor::Code(id) if !VirtAddr(contexts.get(id).pc).is_kernel() => Some(id),
            _ => None,
        };
        let (load, parent) = of_program(writer).is_none().then(source)??;
        of_program(load.act.author).or_else(|| self.of(parent?))
    }

    /// Marks the flows that have just written the bytes of one access.
    pub fn mark<T>(&mut self, log: &Log<T>, start: Location, tags: &[u8], loader: ContextId) {
        let flows = &mut [None; WIDEST][..tags.len()];
        log.last_writers(start, tags, flows);
        for &flow in flows.iter().flatten() {
            self.0.entry(flow).or_insert(loader);
        }
    }
}
