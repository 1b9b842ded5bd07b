//! Takes a snapshot when the kernel first calls a function, returns from one or touches a variable.

use std::ops::Range;

use linger_introspection::{Inspector, Kernel, PhysAddr, VirtAddr};
use linger_scenario_format::script::{Moment, Occasion};

use crate::event::{Effect, Event, SnapshotKind};
use crate::family::Family;
use crate::function_probes::MAX_OPEN_CALLS;
use crate::observer::{Heard, Observer};
use crate::scene::Scene;

/// What a snapshot waits for. Addresses are virtual.
#[derive(PartialEq, Eq)]
enum Trigger {
    /// The function at this address is about to run.
    Call(u64),
    /// The function at this address has returned from a call that began after the arming.
    Return(u64),
    /// One of these bytes is about to be read or written.
    Access(Range<u64>),
}

impl Trigger {
    /// `in_module` looks for a symbol in the kernel's modules.
    fn of(
        moment: &Moment,
        kernel: &Kernel,
        in_module: impl FnOnce(&str) -> Option<Range<u64>>,
    ) -> Result<Self, String> {
        let name = &moment.symbol;
        let built_in = kernel.symbol(name);
        let is_built_in = built_in.is_some();
        let extent = built_in.or_else(|| in_module(name)).ok_or_else(|| {
            format!("the kernel has no symbol {name}, nor has a loaded module; it may be inlined")
        })?;
        Ok(match moment.occasion {
            Occasion::Call => Self::Call(extent.start),
            Occasion::Return => Self::Return(extent.start),
            Occasion::Access if is_built_in && kernel.is_per_cpu(extent.start) => {
                return Err(format!(
                    "{name} is a per-CPU variable, which cannot be watched"
                ));
            }
            Occasion::Access => Self::Access(extent),
        })
    }
}

/// Finds a mistake in a moment before the guest has booted. `may_be_in_module` tells whether one of
/// the modules that the guest could load has a symbol.
pub fn check_kernel_moment(
    moment: &Moment,
    kernel: &Kernel,
    may_be_in_module: impl FnOnce(&str) -> bool,
) -> Result<(), String> {
    // A module has no address until it is loaded.
    Trigger::of(moment, kernel, |name| {
        may_be_in_module(name).then_some(0..0)
    })
    .map(drop)
}

pub fn never_came(snapshot: &str) -> String {
    format!("the snapshot {snapshot} was armed, but its moment never came")
}

/// A call that has not returned yet.
struct OpenCall {
    function: u64,
    return_address: u64,
    /// The stack pointer just after the return, which tells this call from another task's.
    stack_pointer: u64,
}

#[derive(Default)]
pub struct KernelSnapshots {
    /// Each trigger has the name of its snapshot, and is removed when it fires.
    armed: Vec<(Trigger, String)>,
    open_calls: Vec<OpenCall>,
}

impl KernelSnapshots {
    fn arm(&mut self, name: &str, moment: &Moment, scene: &mut Scene) -> Heard {
        let in_module = |symbol: &str| scene.inspector().module_symbol(symbol);
        let trigger = Trigger::of(moment, scene.kernel, in_module)?;
        scene.ask(match trigger {
            Trigger::Call(pc) | Trigger::Return(pc) => Effect::ProbeInstruction(pc),
            Trigger::Access(_) => Effect::ProbePages,
        });
        self.armed.push((trigger, name.to_owned()));
        Ok(())
    }

    fn reached(&mut self, scene: &mut Scene) {
        let (pc, guest) = (scene.pc(), scene.inspector());
        let stack_pointer = guest.cpu.stack_pointer().0;
        let has_returned =
            |call: &mut OpenCall| call.return_address == pc && call.stack_pointer == stack_pointer;
        let returned = self.open_calls.extract_if(.., has_returned);
        let returned = Vec::from_iter(returned.map(|call| call.function));

        if self.is_armed(&Trigger::Return(pc))
            && let Some(return_address) = guest.word(stack_pointer)
        {
            scene.ask(Effect::ProbeInstruction(return_address));
            // Any one return will do, so the oldest call can be forgotten.
            if self.open_calls.len() == MAX_OPEN_CALLS {
                self.open_calls.remove(0);
            }
            self.open_calls.push(OpenCall {
                function: pc,
                return_address,
                stack_pointer: stack_pointer.wrapping_add(8),
            });
        }

        self.fire(scene, |trigger| match trigger {
            Trigger::Call(function) => *function == pc,
            Trigger::Return(function) => returned.contains(function),
            Trigger::Access(_) => false,
        });
    }

    fn is_armed(&self, wanted: &Trigger) -> bool {
        self.armed.iter().any(|(trigger, _)| trigger == wanted)
    }

    fn fire(&mut self, scene: &mut Scene, is_due: impl Fn(&Trigger) -> bool) {
        for (_, name) in self.armed.extract_if(.., |(trigger, _)| is_due(trigger)) {
            scene.ask_for_snapshot(name, SnapshotKind::Scripted);
        }
    }
}

impl Observer for KernelSnapshots {
    fn hear(&mut self, event: Event, scene: &mut Scene, _: &Family) -> Heard {
        match event {
            Event::SnapshotArmed { name, moment } if moment.process.is_none() => {
                self.arm(name, moment, scene)?;
            }
            Event::Reached if self.watches_instruction(scene.pc()) => self.reached(scene),
            Event::Accessed(access) => {
                let end = access.vaddr.saturating_add(access.size as u64);
                self.fire(scene, |trigger| {
                    matches!(trigger, Trigger::Access(it) if access.vaddr < it.end && it.start < end)
                });
            }
            Event::StepsEnded => {
                if let Some((_, name)) = self.armed.first() {
                    return Err(never_came(name));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn watches_instruction(&self, pc: u64) -> bool {
        self.is_armed(&Trigger::Call(pc))
            || self.is_armed(&Trigger::Return(pc))
            || self.open_calls.iter().any(|it| it.return_address == pc)
    }

    fn watches_page(&self, vaddr: u64, _: PhysAddr, _: &Inspector) -> bool {
        self.armed.iter().any(|(trigger, _)| {
            matches!(trigger, Trigger::Access(it) if (VirtAddr(it.start).page().0..it.end).contains(&vaddr))
        })
    }
}
