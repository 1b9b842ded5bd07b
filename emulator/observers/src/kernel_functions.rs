//! Probes functions of the kernel and of its modules by name, whenever those modules are loaded.

use linger_introspection::{CpuState, VirtAddr};
use rustc_hash::FxHashMap;

use crate::event::Effect;
use crate::scene::Scene;

/// The kernel calls this with a module that is in place and has not run yet. It is `noinline`.
const MODULE_STARTS: &str = "do_init_module";

#[derive(Default)]
pub struct KernelFunctions {
    /// Each function's place among the names that were given.
    indices: FxHashMap<String, usize>,
    starts: FxHashMap<u64, usize>,
    module_starts: Option<u64>,
}

impl KernelFunctions {
    pub fn probe<'a>(names: impl Iterator<Item = &'a str>, scene: &mut Scene) -> Self {
        let mut functions = Self {
            indices: names.map(str::to_owned).zip(0..).collect(),
            starts: FxHashMap::default(),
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
            scene.ask(Effect::ProbeInstruction(address));
        }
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
