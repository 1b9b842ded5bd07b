//! Handles what a system call, an interrupt or a task leaves on a kernel stack.

use linger_introspection::CpuState;
use linger_records::{Holder, Owner, Region, ReleaseKind};
use rustc_hash::FxHashSet;

use super::ledger::{Ledger, Stop, UNREADABLE};

const MAX_EXAMINED: usize = 1 << 16;

/// Skips a stack that cannot have gained taint since it was examined, as nearly none has.
#[derive(Default)]
pub struct Stacks {
    /// The journal's count of the kernel's stores of taint, when `examined` was last emptied.
    kernel_stores: u64,
    /// Each instruction and stack pointer at which a stack has been examined since then.
    examined: FxHashSet<(u64, u64)>,
}

impl Stacks {
    pub fn system_call_ends(&mut self, ledger: &mut Ledger, stop: &mut Stop) {
        if self.may_have_changed(stop) {
            leave_stack(Stack::DeadPartOfTask, ledger, stop);
        }
    }

    /// `saved` is the address of the interrupt's `pt_regs`.
    pub fn interrupt_ends(&mut self, saved: u64, ledger: &mut Ledger, stop: &mut Stop) {
        if self.may_have_changed(stop) {
            leave_stack(Stack::Interrupt, ledger, stop);
            // What a system call has left so far is put down to it, when it ends.
            if stop.guest.interrupted_a_system_call(saved) != Some(true) {
                leave_stack(Stack::DeadPartOfTask, ledger, stop);
            }
        }
    }

    fn may_have_changed(&mut self, stop: &Stop) -> bool {
        let stores = stop.scene.journal.kernel_stores;
        if stores != self.kernel_stores || self.examined.len() == MAX_EXAMINED {
            (self.kernel_stores, self.examined) = (stores, FxHashSet::default());
        }
        let place = (stop.scene.pc(), stop.guest.cpu.registers[CpuState::RSP]);
        self.examined.insert(place)
    }
}

pub fn task_ends(ledger: &mut Ledger, stop: &mut Stop) {
    leave_stack(Stack::WholeOfTask, ledger, stop);
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stack {
    DeadPartOfTask,
    WholeOfTask,
    Interrupt,
}

/// Nothing can wipe the stack between here and the return, so the release counts at once.
fn leave_stack(stack: Stack, ledger: &mut Ledger, stop: &mut Stop) {
    let extent = match stack {
        Stack::Interrupt => stop.guest.interrupt_stack(),
        _ => stop.guest.task_stack(),
    };
    let Some(mut extent) = extent else {
        return stop.lose(ReleaseKind::KernelStack, UNREADABLE);
    };
    let pointer = stop.guest.cpu.registers[CpuState::RSP];
    match (stack, extent.contains(&pointer)) {
        (Stack::WholeOfTask, _) | (Stack::Interrupt, false) => {}
        (_, true) => extent.end = pointer,
        // The task's own stack pointer is not known while the CPU is on another stack.
        (Stack::DeadPartOfTask, false) => return,
    }
    // This runs far too often for a search, so only taint is looked for.
    let parts = stop.kernel_parts(extent);
    let parts = Vec::from_iter(parts.filter(|part| stop.is_tainted(part.physical, part.size)));
    if let Some(captured) = ledger.capture(ReleaseKind::KernelStack, parts, stop) {
        let task = Some(captured.task).filter(|_| stack != Stack::Interrupt);
        let holder = Holder {
            owner: Some(Owner::Kernel),
            region: Some(Region::KernelStack),
            pid: task.map(|task| task.pid),
            process: task.map(|task| task.name.to_string()),
            detail: task.is_none().then(|| "for interrupts".into()),
            ..Holder::default()
        };
        ledger.begin(captured, (stop.scene.context(), holder), None, stop);
    }
}
