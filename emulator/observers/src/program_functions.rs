//! Keeps the addresses at which any process has one of a set of functions.
//!
//! With whole addresses, one look-up tells which function a probe may be at, even if there are many.

use linger_introspection::{
    CodeMapping, FoundFunction, FunctionFinder, FunctionSet, OpenFile, Task,
};
use rustc_hash::FxHashMap;

use crate::event::Effect;
use crate::scene::Scene;

/// Each run of a program adds addresses. Past this many, those of ended processes are dropped.
const MAX_ADDRESSES: usize = 1 << 16;

pub struct ProgramFunctions<F = FunctionSet> {
    pub finder: F,
    /// Two processes may have different functions at one address.
    starts: FxHashMap<u64, Vec<FoundFunction>>,
    /// For each thread that is mapping a file with some of the functions, where its call returns to.
    mapping: FxHashMap<u32, u64>,
}

impl ProgramFunctions {
    pub fn probe(names: impl Iterator<Item = &'static str>, scene: &mut Scene) -> Self {
        Self::probe_with(FunctionSet::new(names), scene)
    }
}

impl<F: FunctionFinder> ProgramFunctions<F> {
    pub fn probe_with(finder: F, scene: &mut Scene) -> Self {
        let mut functions = Self {
            finder,
            starts: FxHashMap::default(),
            mapping: FxHashMap::default(),
        };
        functions.add(scene.inspector().all_code_mappings(), scene);
        functions
    }

    fn find_in(&mut self, file: OpenFile, scene: &mut Scene) -> &[FoundFunction] {
        let storage = (scene.cpu.memory as _, scene.cpu.root_disk);
        self.finder
            .find_in(&mut scene.journal.contexts, storage, file)
    }

    fn add(&mut self, mappings: Vec<CodeMapping>, scene: &mut Scene) {
        for mapping in mappings {
            for found in self.find_in(mapping.file, scene).to_vec() {
                let Some(address) = mapping.address_of(found.file_offset) else {
                    continue;
                };
                let known = self.starts.entry(address).or_default();
                if !known.contains(&found) {
                    known.push(found);
                    scene.ask(Effect::ProbeFunction(found.address));
                }
            }
        }
    }

    /// The file's address is not known until the kernel's function returns.
    pub fn await_mapping(&mut self, task: Task, file: OpenFile, scene: &mut Scene) {
        let guest = scene.inspector();
        if !self.find_in(file, scene).is_empty()
            && let Some(return_address) = guest.word(guest.cpu.stack_pointer().0)
        {
            self.mapping.insert(task.tid, return_address);
            scene.ask(Effect::ProbeInstruction(return_address));
        }
    }

    pub fn may_stop_at(&self, pc: u64) -> bool {
        self.starts.contains_key(&pc) || self.awaits_mapping_at(pc)
    }

    pub fn awaits_mapping_at(&self, pc: u64) -> bool {
        self.mapping.values().any(|&it| it == pc)
    }

    /// Gives the functions that some process has at this instruction.
    pub fn reached(&mut self, scene: &mut Scene) -> &[FoundFunction] {
        let pc = scene.pc();
        if self.awaits_mapping_at(pc)
            && let guest = scene.inspector()
            && let Some(task) = guest.task()
            && self.mapping.get(&task.tid) == Some(&pc)
        {
            self.mapping.remove(&task.tid);
            if self.starts.len() < MAX_ADDRESSES {
                self.add(guest.own_code_mappings(), scene);
            } else {
                self.starts.clear();
                self.add(guest.all_code_mappings(), scene);
            }
        }
        self.starts.get(&pc).map_or(&[], Vec::as_slice)
    }
}
