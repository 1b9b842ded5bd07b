//! Probes: notice when the guest reaches an address, returns from a function or touches a range.

use std::ops::Range;

use linger_introspection::Kernel;
use linger_scenario_format::script::{Action, Moment, Occasion};
use memchr::memmem;

use super::abi::Qemu;
use crate::{Error, Job};

const PAGE_MASK: u64 = !0xfff;
/// A function that never returns, or a guest that fakes calls, must not fill our memory.
const MAX_OPEN_CALLS: usize = 4096;

/// Addresses are virtual.
#[derive(Clone, Debug)]
pub enum Trigger {
    /// Before the instruction at this address.
    Reach(u64),
    /// After a call to the function at this address, entered from now on, has returned.
    Return(u64),
    /// Before any of these bytes is read or written.
    Access(Range<u64>),
}

impl Trigger {
    /// For a moment of the kernel. `in_module` looks a symbol up in its modules.
    pub fn of(
        moment: &Moment,
        kernel: &Kernel,
        in_module: impl FnOnce(&str) -> Option<Range<u64>>,
    ) -> Result<Self, String> {
        let name = &moment.symbol;
        let own = kernel.symbol(name);
        let is_own = own.is_some();
        let extent = own.or_else(|| in_module(name)).ok_or_else(|| {
            format!("the kernel has no symbol {name}, nor has a loaded module; it may be inlined")
        })?;
        Ok(match moment.occasion {
            Occasion::Call => Self::Reach(extent.start),
            Occasion::Return => Self::Return(extent.start),
            // Its symbol is an offset, and not an address.
            Occasion::Access if is_own && kernel.image_physical(extent.start).is_none() => {
                return Err(format!(
                    "{name} is a per-CPU variable, which cannot be watched"
                ));
            }
            Occasion::Access => Self::Access(extent),
        })
    }
}

/// Finds a misspelt symbol before the boot.
pub fn check_moments(job: &Job) -> Result<(), Error> {
    let mut loaded = None;
    for step in &job.script.steps {
        if let Action::Snapshot {
            when: Some(moment), ..
        } = &step.action
            && moment.process.is_none()
        {
            let (kernel, initramfs) = match &loaded {
                Some(loaded) => loaded,
                None => loaded.insert((
                    Kernel::load(&std::fs::read(&job.hardware.vmlinux)?)?,
                    std::fs::read(&job.hardware.initramfs)?,
                )),
            };
            let blame = |problem| Error::Symbol(format!("{}: {problem}", step.label));
            let modules = [initramfs, &job.hardware.run_disk];
            // Where it will lie is not known yet.
            let in_module = |name: &str| {
                let entry = format!("{name}\0");
                let is_in = |archive: &&Vec<u8>| memmem::find(archive, entry.as_bytes()).is_some();
                modules.iter().any(is_in).then_some(0..0)
            };
            Trigger::of(moment, kernel, in_module).map_err(blame)?;
        }
    }
    Ok(())
}

/// A call that has not returned yet.
struct OpenCall {
    function: u64,
    return_address: u64,
    /// As it will be after the return.
    stack_pointer: u64,
}

/// Each probe fires once, and gives back its `T`.
pub struct Probes<T> {
    armed: Vec<(Trigger, T)>,
    open_calls: Vec<OpenCall>,
}

impl<T> Probes<T> {
    pub fn new() -> Self {
        Self {
            armed: Vec::new(),
            open_calls: Vec::new(),
        }
    }

    pub fn arm(&mut self, qemu: &Qemu, trigger: Trigger, purpose: T) {
        match trigger {
            Trigger::Reach(pc) | Trigger::Return(pc) => (qemu.probe_instruction)(pc),
            Trigger::Access(_) => (qemu.probed_pages_changed)(),
        }
        self.armed.push((trigger, purpose));
    }

    pub fn unfired(&self) -> impl Iterator<Item = &T> {
        self.armed.iter().map(|(_, purpose)| purpose)
    }

    pub fn watches_page(&self, vaddr: u64) -> bool {
        self.armed.iter().any(|(trigger, _)| {
            matches!(trigger, Trigger::Access(range)
                if (range.start & PAGE_MASK..range.end).contains(&vaddr))
        })
    }

    pub fn on_access(&mut self, vaddr: u64, size: usize) -> Vec<T> {
        self.fire(|trigger| {
            matches!(trigger, Trigger::Access(range)
                if vaddr < range.end && range.start < vaddr.saturating_add(size as u64))
        })
    }

    pub fn on_instruction(&mut self, qemu: &Qemu, pc: u64, stack_pointer: u64) -> Vec<T> {
        let returns =
            |call: &mut OpenCall| call.return_address == pc && call.stack_pointer == stack_pointer;
        let returned: Vec<u64> = self
            .open_calls
            .extract_if(.., returns)
            .map(|call| call.function)
            .collect();

        let awaited =
            |(trigger, _): &(Trigger, T)| matches!(trigger, Trigger::Return(f) if *f == pc);
        if self.armed.iter().any(awaited)
            && let Some(return_address) = qemu.read_word(stack_pointer)
        {
            (qemu.probe_instruction)(return_address);
            if self.open_calls.len() == MAX_OPEN_CALLS {
                self.open_calls.remove(0);
            }
            let stack_pointer = stack_pointer.wrapping_add(8);
            self.open_calls.push(OpenCall {
                function: pc,
                return_address,
                stack_pointer,
            });
        }

        self.fire(|trigger| match trigger {
            Trigger::Reach(address) => *address == pc,
            Trigger::Return(function) => returned.contains(function),
            Trigger::Access(_) => false,
        })
    }

    fn fire(&mut self, fires: impl Fn(&Trigger) -> bool) -> Vec<T> {
        let fired = self.armed.extract_if(.., |(trigger, _)| fires(trigger));
        fired.map(|(_, purpose)| purpose).collect()
    }
}
