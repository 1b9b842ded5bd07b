//! Remembers who asked for a free that the kernel makes later, as it does through RCU.
//!
//! The stack of such a free shows only the kernel's housekeeping. The code to change is the one that
//! queued it. What is released is still judged at the real free.

use linger_introspection::{ContextId, CpuState, Task, VirtAddr};
use rustc_hash::FxHashMap;

use super::ledger::Stop;
use super::open_calls::Until;
use crate::event::Effect;
use crate::scene::PAGE;

/// Past this number of waiting frees, a release names the housekeeping instead of the caller.
const MAX_WAITING: usize = 1 << 14;
/// This many bytes of an object are searched for pointers to buffers that its callback may free.
const MAX_SEARCHED_BYTES: u64 = 1024;

struct Callback {
    function: u64,
    queued_by: ContextId,
}

struct RunningCallback {
    task: Task,
    until: Until,
    queued_by: ContextId,
}

#[derive(Default)]
pub struct Deferred {
    /// Who queued the free of each allocation, by the allocation's address.
    frees: FxHashMap<u64, ContextId>,
    /// The callbacks that may free taint, by the address of their `rcu_head`.
    callbacks: FxHashMap<u64, Callback>,
    /// How many of `callbacks` have each function.
    functions: FxHashMap<u64, usize>,
    /// Callbacks do not nest, and the guest has one CPU.
    running: Option<RunningCallback>,
}

impl Deferred {
    /// The running code asks for the allocation at `address` to be freed later.
    pub fn queue_free(&mut self, address: u64, stop: &mut Stop) {
        if self.frees.len() < MAX_WAITING {
            self.frees.insert(address, stop.scene.context());
        }
    }

    /// The running code has called `call_rcu`.
    pub fn queue_callback(&mut self, head: u64, function: u64, stop: &mut Stop) {
        if self.callbacks.len() < MAX_WAITING && leads_to_taint(head, stop) {
            self.take_callback(head);
            let queued_by = stop.scene.context();
            let callback = Callback {
                function,
                queued_by,
            };
            self.callbacks.insert(head, callback);
            *self.functions.entry(function).or_default() += 1;
            stop.scene.ask(Effect::ProbeInstruction(function));
        }
    }

    fn take_callback(&mut self, head: u64) -> Option<Callback> {
        let callback = self.callbacks.remove(&head)?;
        self.functions
            .entry(callback.function)
            .and_modify(|count| *count -= 1);
        self.functions.retain(|_, count| *count > 0);
        Some(callback)
    }

    pub fn watches(&self, pc: u64) -> bool {
        let ends_here = |it: &RunningCallback| matches!(it.until, Until::Return { address, .. } if address == pc);
        self.functions.contains_key(&pc) || self.running.as_ref().is_some_and(ends_here)
    }

    /// Notices the start and the end of a callback.
    pub fn reached(&mut self, stop: &mut Stop) {
        let (pc, [head, ..]) = (stop.scene.pc(), stop.guest.arguments());
        let here = Until::Return {
            address: pc,
            stack_pointer: stop.guest.cpu.registers[CpuState::RSP],
        };
        self.running.take_if(|it| it.until == here);
        if (self.callbacks.get(&head)).is_some_and(|it| it.function == pc)
            && let Some(Callback { queued_by, .. }) = self.take_callback(head)
            && let Some((task, until)) = stop.guest.task().zip(stop.until_return())
        {
            if let Until::Return { address, .. } = until {
                stop.scene.ask(Effect::ProbeInstruction(address));
            }
            self.running = Some(RunningCallback {
                task,
                until,
                queued_by,
            });
        }
    }

    pub fn has_free(&self, address: u64) -> bool {
        self.frees.contains_key(&address)
    }

    /// Must be called for every free, tainted or not, as the address will be used again.
    pub fn take_free(&mut self, address: u64) -> Option<ContextId> {
        self.frees.remove(&address)
    }

    /// Gives the code that queued the callback which this task is running, if it is running one.
    pub fn callback_queued_by(&self, task: Task) -> Option<ContextId> {
        let running = self.running.as_ref().filter(|it| it.task == task);
        running.map(|it| it.queued_by)
    }
}

/// Tells whether the object that holds an `rcu_head` is tainted, or points at a page that is.
fn leads_to_taint(head: u64, stop: &Stop) -> bool {
    let guest = &stop.guest;
    let extent = match guest.is_direct(head) && guest.is_in_slab(head) == Some(true) {
        true => guest.slab_object(head).map(|object| object.extent),
        false => Some(head..(VirtAddr(head).page() + PAGE).0),
    };
    let Some(extent) = extent else {
        return false;
    };
    let is_tainted =
        |range| (stop.kernel_parts(range)).any(|it| stop.is_tainted(it.physical, it.size));
    let count = extent
        .end
        .wrapping_sub(extent.start)
        .min(MAX_SEARCHED_BYTES)
        / 8;
    let pointers = guest.pointers(extent.start, count).unwrap_or_default();
    let mut targets = pointers.into_iter().filter(|&it| guest.is_direct(it));
    is_tainted(extent) || targets.any(|it| is_tainted(it..(VirtAddr(it).page() + PAGE).0))
}
