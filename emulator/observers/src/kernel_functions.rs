//! Probes functions of the kernel and of its modules by name, whenever those modules are loaded.

use linger_introspection::{CpuState, VirtAddr};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::event::Effect;
use crate::function_probes::MAX_OPEN_CALLS;
use crate::observer::Heard;
use crate::scene::Scene;

/// The kernel calls this with a module that is in place and has not run yet. It is `noinline`.
const MODULE_STARTS: &str = "do_init_module";

#[derive(Default)]
pub struct KernelFunctions {
    /// Each function's place among the names that were given.
    indices: FxHashMap<String, usize>,
    starts: FxHashMap<u64, usize>,
    found: FxHashSet<usize>,
    module_starts: Option<u64>,
}

impl KernelFunctions {
    pub fn probe<'a>(names: impl Iterator<Item = &'a str>, scene: &mut Scene) -> Self {
        let mut functions = Self {
            indices: names.map(str::to_owned).zip(0..).collect(),
            starts: FxHashMap::default(),
            found: FxHashSet::default(),
            module_starts: scene.kernel.symbol(MODULE_STARTS).map(|it| it.start),
        };
        (scene.effects).extend(functions.module_starts.map(Effect::ProbeInstruction));
        let index_of = |name: &str| functions.indices.get(name).copied();
        let found = scene.inspector().kernel_symbols(index_of);
        functions.add(found, scene);
        functions
    }

    fn add(&mut self, found: Vec<(usize, u64)>, scene: &mut Scene) {
        for (index, address) in found {
            self.starts.insert(address, index);
            self.found.insert(index);
            scene.ask(Effect::ProbeInstruction(address));
        }
    }

    /// Whether the kernel, or a module that was loaded at some time, has had the function.
    pub fn has_found(&self, name: &str) -> bool {
        (self.indices.get(name)).is_some_and(|index| self.found.contains(index))
    }

    pub fn may_stop_at(&self, pc: u64) -> bool {
        VirtAddr(pc).is_kernel()
            && (self.starts.contains_key(&pc) || self.module_starts == Some(pc))
    }

    /// Gives the index of the function that starts at this instruction, if there is one.
    pub fn reached(&mut self, scene: &mut Scene) -> Option<usize> {
        if self.module_starts == Some(scene.pc()) {
            let guest = scene.inspector();
            let module = guest.cpu.registers[CpuState::RDI];
            // The module may lie where one that has been unloaded was.
            for extent in guest.module_extents(module) {
                self.starts.retain(|address, _| !extent.contains(address));
            }
            let found = guest.symbols_of_module(module, |name| self.indices.get(name).copied());
            self.add(found, scene);
        }
        self.starts.get(&scene.pc()).copied()
    }
}

/// Calls in the kernel that have not returned. `R` is what to be reminded of when one does.
///
/// Each has its return address, and the stack pointer that tells it from another task's call.
pub struct KernelReturns<R>(Vec<((u64, VirtAddr), R)>);

impl<R> Default for KernelReturns<R> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<R> KernelReturns<R> {
    /// The CPU must stand at the function's first instruction.
    pub fn await_return(&mut self, note: R, scene: &mut Scene) -> Heard {
        let guest = scene.inspector();
        let stack_pointer = guest.cpu.stack_pointer();
        let address = (guest.word(stack_pointer.0)).ok_or("a kernel stack cannot be read")?;
        if self.0.len() == MAX_OPEN_CALLS {
            return Err(format!(
                "over {MAX_OPEN_CALLS} calls of a function were under way at once"
            ));
        }
        self.0.push(((address, stack_pointer + 8), note));
        scene.ask(Effect::ProbeInstruction(address));
        Ok(())
    }

    pub fn may_stop_at(&self, pc: u64) -> bool {
        self.0.iter().any(|((address, _), _)| *address == pc)
    }

    /// Takes the notes of the calls that have just returned.
    pub fn take(&mut self, scene: &Scene) -> Vec<R> {
        if !self.may_stop_at(scene.pc()) {
            return Vec::new();
        }
        let here = (scene.pc(), scene.inspector().cpu.stack_pointer());
        let returned = self.0.extract_if(.., |(place, _)| *place == here);
        returned.map(|(_, note)| note).collect()
    }
}
