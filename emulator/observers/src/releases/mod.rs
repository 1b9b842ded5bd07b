//! Notices memory that is given back while it holds taint, in every process and in the kernel.
//!
//! The bytes are copied when the freeing call begins, before an allocator writes its own pointers
//! over them. They are handed on when the call ends, unless it has wiped them or kept them in use.
//! The emulator then decides whether the secret can be recovered from them.
//!
//! | Module | Job |
//! |---|---|
//! | `history` | Remembers what has been given back, so that nothing counts twice. |
//! | `open_calls` | Decides at the end of a call what it has really given back. |
//! | `ledger` | Joins those three for the modules below. |
//! | `heap` | Watches `free` and `realloc`. |
//! | `pools` | Watches the allocators of CPython, PHP, Go and APR. |
//! | `followed` | Follows the allocators whose structures are not read. |
//! | `mappings` | Handles `munmap`, `brk`, `madvise` and their relatives. |
//! | `segments` | Handles the calls that free shared memory. |
//! | `stacks` | Handles what is left on the kernel's stacks. |
//! | `deferred` | Remembers who asked for a free that the kernel makes later. |
//! | `kernel_calls` | Finds the functions with which this kernel gives memory back. |
//! | `kernel` | Watches the kernel's functions, and handles its own frees. |

mod deferred;
mod followed;
mod heap;
mod history;
mod kernel;
mod kernel_calls;
mod ledger;
mod mappings;
mod open_calls;
mod pools;
mod segments;
mod stacks;

use linger_introspection::{ContextId, HeapHistories, ReleaseInspector, VirtAddr};
use linger_journal::TaggedMemory;
use linger_records::FlowId;
use linger_scenario_format::script::Script;
use linger_taint_engine::residue::Examiner;

use crate::event::Event;
use crate::family::Family;
use crate::observer::{Heard, Observer};
use crate::scene::Scene;
use followed::FollowedHeaps;
use heap::HeapProbes;
use kernel::KernelProbes;
use ledger::{Ledger, Stop};
use pools::PoolProbes;

pub struct Frees {
    /// Whether the first process of an `exec` step is still a copy of the agent.
    awaits_program: bool,
    heap: HeapProbes,
    /// This is `None` until the probes are armed.
    pools: Option<PoolProbes>,
    followed: FollowedHeaps,
    kernel: KernelProbes,
    ledger: Ledger,
}

impl Frees {
    pub(crate) fn new(script: &Script, sought: Vec<Examiner>) -> Self {
        Self {
            pools: None,
            followed: FollowedHeaps::new(&script.pools),
            awaits_program: false,
            heap: HeapProbes::default(),
            kernel: KernelProbes::default(),
            ledger: Ledger::new(script, sought),
        }
    }

    /// Gives the call that first freed a flow's memory.
    pub fn freed_by(&self, flow: FlowId) -> Option<ContextId> {
        self.ledger.history.freed_by(flow)
    }

    pub fn heap_histories(&self) -> &HeapHistories {
        &self.followed.histories
    }

    /// Tells whether a call that frees one block or object may begin at this address.
    pub fn may_free_at(&self, pc: u64) -> bool {
        self.heap.watches(pc) || self.kernel.frees_object_at(pc)
    }

    /// Tells whether it is certain that such a call, at which the CPU stands, needs no event.
    pub fn can_ignore_call(&self, guest: &ReleaseInspector, memory: &dyn TaggedMemory) -> bool {
        match VirtAddr(guest.cpu.rip).is_kernel() {
            true => self.kernel.can_ignore_call(&self.ledger, guest, memory),
            false => heap::can_ignore_call(&self.ledger, guest, memory),
        }
    }

    /// Probes slow the guest down, so there are none until there is something to find.
    fn arm(&mut self, stop: &mut Stop) {
        if self.pools.is_none() {
            self.pools = Some(PoolProbes::arm(stop));
            self.heap.arm(stop);
            self.kernel.arm(stop);
        }
    }

    fn hear_when_armed(&mut self, event: Event, is_agent: bool, stop: &mut Stop) {
        let Some(pools) = &mut self.pools else {
            return;
        };
        match event {
            Event::Reached => {
                self.ledger.end_returning_calls(stop);
                self.heap.reached(&mut self.ledger, stop);
                pools.reached(&mut self.ledger, stop);
                self.kernel.reached(&mut self.ledger, stop);
            }
            Event::MappingCode { task, file } => {
                self.heap.find_in(task, file, stop);
                pools.functions.await_mapping(task, file, stop.scene);
            }
            Event::Exiting(task) | Event::Executing(task) if !is_agent => {
                self.heap.check_free_was_watched(task, stop);
                self.followed
                    .check_frees_were_seen(|pid| pid == task.pid, stop);
                self.ledger.abandon_calls(Some(task.pid), stop);
            }
            Event::StepsEnded => {
                self.followed.check_frees_were_seen(|_| true, stop);
                self.ledger.abandon_calls(None, stop);
            }
            _ => {}
        }
    }

    fn follow_heaps(&mut self, event: Event, stop: &mut Stop) -> Heard {
        match event {
            Event::StepsBegan => self.followed.start(stop),
            Event::Forked { parent, child } => self.followed.forked(parent, child),
            Event::Executing(task) => self.followed.executing(task),
            Event::Exiting(task) => self.followed.exiting(task),
            Event::MappingCode { task, file } => self.followed.mapping(task, file, stop),
            Event::Reached => self.followed.reached(&mut self.ledger, stop)?,
            Event::StepsEnded => self.followed.check_declared_were_found()?,
            _ => {}
        }
        Ok(())
    }
}

impl Observer for Frees {
    fn hear(&mut self, event: Event, scene: &mut Scene, family: &Family) -> Heard {
        let is_agent = matches!(event, Event::Executing(task) if family.has(task))
            && std::mem::take(&mut self.awaits_program);
        if matches!(event, Event::Accessed(_) | Event::Overwritten { .. }) {
            return Ok(());
        }
        let stop = &mut Stop::new(scene, family);
        match event {
            Event::ProgramStarting(exec) => {
                (self.awaits_program, self.ledger.is_strict) = (true, exec.is_strict);
            }
            Event::StepsBegan if self.ledger.has_watched_values() => self.arm(stop),
            Event::TrackingBegan => self.arm(stop),
            _ => self.hear_when_armed(event, is_agent, stop),
        }
        self.follow_heaps(event, stop)
    }

    fn watches_instruction(&self, pc: u64) -> bool {
        self.kernel.always_watches(pc)
            || self.ledger.open.awaits(pc)
            || self.followed.watches(pc)
            || self
                .pools
                .as_ref()
                .is_some_and(|it| it.functions.may_stop_at(pc))
    }

    fn watches_processes(&self) -> bool {
        self.pools.is_some() || self.followed.has_started()
    }
}
