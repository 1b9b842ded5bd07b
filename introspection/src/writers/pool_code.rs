//! Finds the instructions of the allocators that a process has beside the C library's.

use linger_records::PoolFunction;
use rustc_hash::FxHashMap;

use super::entries::entries;
use super::objects::{Code, CodeAddress, ObjectId, Program};
use super::{Contexts, FoundFunction, FunctionFinder};
use crate::allocators::pools::{Allocators, PoolEvent};
use crate::{Disk, OpenFile, PhysicalMemory};

pub struct PoolCode {
    /// This is set if only the allocators that are followed call by call are wanted, and unset if only
    /// the others are.
    declared: Option<&'static [PoolFunction]>,
    /// The meaning of each instruction, by its [`FoundFunction::index`].
    pub events: Vec<PoolEvent>,
    found: FxHashMap<ObjectId, Vec<FoundFunction>>,
}

impl PoolCode {
    pub fn of_followed(declared: &'static [PoolFunction]) -> Self {
        Self {
            declared: Some(declared),
            ..Self::of_others()
        }
    }

    pub fn of_others() -> Self {
        Self {
            declared: None,
            events: Vec::new(),
            found: FxHashMap::default(),
        }
    }

    fn search(&mut self, program: &Program, object: ObjectId) -> Vec<FoundFunction> {
        let mut events = program.allocators().1.clone();
        events.retain(|it| {
            matches!(it.1, PoolEvent::Followed(_) | PoolEvent::Adjusted(_))
                == self.declared.is_some()
        });
        for function in self.declared.unwrap_or_default() {
            // A specialised copy may take other arguments.
            let starts = entries(program, object, &function.name);
            let is_plain = starts.iter().all(|it| !it.is_specialised && !it.is_go);
            let starts = starts.iter().filter(|_| is_plain);
            events.extend(starts.map(|it| (it.address.offset, PoolEvent::Declared(function))));
        }
        events.dedup();
        let found = events.into_iter().filter_map(|(offset, event)| {
            self.events.push(event);
            Some(FoundFunction {
                index: self.events.len() - 1,
                address: CodeAddress { object, offset },
                file_offset: program.file_offset_of(offset)?,
            })
        });
        found.collect()
    }
}

impl FunctionFinder for PoolCode {
    fn find_in(
        &mut self,
        contexts: &mut Contexts,
        storage: (&dyn PhysicalMemory, &dyn Disk),
        file: OpenFile,
    ) -> &[FoundFunction] {
        let Some((object, program)) = contexts.program_of(storage, file) else {
            return &[];
        };
        if !self.found.contains_key(&object) {
            let found = self.search(program, object);
            self.found.insert(object, found);
        }
        &self.found[&object]
    }
}

impl Contexts {
    pub(super) fn program_of(
        &mut self,
        (memory, root_disk): (&dyn PhysicalMemory, &dyn Disk),
        file: OpenFile,
    ) -> Option<(ObjectId, &Program)> {
        let object = self.object_of(memory, root_disk, file)?;
        match &self.objects().get(object).code {
            Code::Program(program) => Some((object, program)),
            _ => None,
        }
    }

    pub fn allocators_in(
        &mut self,
        storage: (&dyn PhysicalMemory, &dyn Disk),
        file: OpenFile,
    ) -> Allocators {
        self.program_of(storage, file)
            .map(|it| it.1.allocators().0)
            .unwrap_or_default()
    }

    /// If the file has an interpreter, the function that it calls once its script has ended.
    pub fn script_end_in(
        &mut self,
        storage: (&dyn PhysicalMemory, &dyn Disk),
        file: OpenFile,
    ) -> Option<CodeAddress> {
        let (object, program) = self.program_of(storage, file)?;
        let offset = program.script_end()?;
        Some(CodeAddress { object, offset })
    }
}
