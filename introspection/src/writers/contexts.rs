//! Numbers the contexts in which code runs: an instruction, its task and its call stack.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::disassemble::disassemble;
use super::entries::{Entry, entries};
use super::objects::{Code, CodeAddress, CodeObjects, ObjectId};
use super::unwinder::{Unwinder, stack_reader};
use crate::linux::Guest;
use crate::paging::AddressSpace;
use crate::{CpuState, Disk, Kernel, OpenFile, PhysicalMemory, Task, VirtAddr};

const LONGEST_INSTRUCTION: usize = 15;
/// How many places, and how many callers at each, are remembered to spare an unwinding.
const MAX_PLACES: usize = 1 << 18;
const MAX_CALLERS: usize = 16;

/// Counts from 0.
pub type ContextId = u32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Context {
    pub pc: u64,
    pub task: Option<Task>,
    /// Innermost first.
    pub stack: Arc<[CodeAddress]>,
    code: [u8; LONGEST_INSTRUCTION],
}

impl Context {
    pub fn instruction(&self) -> String {
        disassemble(&self.code, self.pc)
    }
}

/// An instruction, a stack pointer and a task.
type Place = (u64, VirtAddr, Option<Task>);
type Witnesses = Vec<(VirtAddr, u64)>;

pub struct Contexts {
    kernel: Arc<Kernel>,
    unwinder: Unwinder,
    all: Vec<Context>,
    numbers: FxHashMap<Context, ContextId>,
    /// The latest first.
    recent: FxHashMap<Place, Vec<(Witnesses, ContextId)>>,
    entries: FxHashMap<(ObjectId, String), Vec<Entry>>,
}

impl Contexts {
    pub fn new(kernel: Arc<Kernel>) -> Self {
        Self {
            unwinder: Unwinder::new(Arc::clone(&kernel)),
            kernel,
            all: Vec::new(),
            numbers: FxHashMap::default(),
            recent: FxHashMap::default(),
            entries: FxHashMap::default(),
        }
    }

    pub fn get(&self, id: ContextId) -> &Context {
        &self.all[id as usize]
    }

    pub fn all(&self) -> impl Iterator<Item = &Context> {
        self.all.iter()
    }

    pub fn objects(&self) -> &CodeObjects {
        self.unwinder.objects()
    }

    /// The functions of this name in a program or library.
    pub fn entries(
        &mut self,
        memory: &dyn PhysicalMemory,
        root_disk: &dyn Disk,
        file: OpenFile,
        name: &str,
    ) -> Vec<Entry> {
        let files = (self.unwinder).files(Guest::new(&self.kernel, memory), root_disk);
        let Some(object) = self.unwinder.object_of_file(files, file.0) else {
            return Vec::new();
        };
        let find = || match &self.unwinder.objects().get(object).code {
            Code::Program(program) => entries(program, object, name),
            _ => Vec::new(),
        };
        let known = self.entries.entry((object, name.to_owned()));
        known.or_insert_with(find).clone()
    }

    /// The instruction at `pc` in the current process, if it is from a program or library.
    pub fn code_at(
        &mut self,
        memory: &dyn PhysicalMemory,
        root_disk: &dyn Disk,
        pc: u64,
    ) -> Option<CodeAddress> {
        let guest = Guest::new(&self.kernel, memory);
        let vma = guest.mm(guest.current()?)?.vma_at(VirtAddr(pc))?;
        let files = self.unwinder.files(guest, root_disk);
        let object = self.unwinder.object_of_file(files, vma.file?)?;
        let Code::Program(program) = &self.objects().get(object).code else {
            return None;
        };
        let offset = program.address_of(vma.offset_of(VirtAddr(pc)))?;
        Some(CodeAddress { object, offset })
    }

    /// To be called while `cpu` executes the instruction.
    pub fn take(
        &mut self,
        memory: &dyn PhysicalMemory,
        root_disk: &dyn Disk,
        cpu: &CpuState,
    ) -> ContextId {
        let guest = Guest::new(&self.kernel, memory);
        let (task, space) = (
            guest.running_task(cpu),
            guest.address_space(cpu.page_tables()),
        );
        if self.recent.len() == MAX_PLACES {
            self.recent.clear();
        }
        let place = (cpu.rip, cpu.stack_pointer(), task);
        let callers = self.recent.entry(place).or_default();
        let mut word = stack_reader(space);
        let mut stands = |words: &Witnesses| words.iter().all(|&(at, was)| word(at) == Some(was));
        if let Some(index) = callers.iter().position(|(words, _)| stands(words)) {
            callers[..=index].rotate_right(1);
            return callers[0].1;
        }

        let stack = self.unwinder.stack(memory, root_disk, cpu);
        let context = Context {
            pc: cpu.rip,
            task,
            stack: stack.frames.into(),
            code: code_at(space, VirtAddr(cpu.rip)),
        };
        let id = *self.numbers.entry(context).or_insert_with_key(|context| {
            self.all.push(context.clone());
            self.all.len() as ContextId - 1
        });
        if let Some(witnesses) = stack.witnesses {
            callers.truncate(MAX_CALLERS - 1);
            callers.insert(0, (witnesses, id));
        }
        id
    }
}

fn code_at(space: AddressSpace, pc: VirtAddr) -> [u8; LONGEST_INSTRUCTION] {
    let mut code = [0; LONGEST_INSTRUCTION];
    // This fills what it can, and the next page is mapped if the instruction reaches it.
    let _ = space.read(pc, &mut code);
    code
}
