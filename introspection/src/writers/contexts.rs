//! Gives a number to each *context* in which code runs: an instruction together with its task and
//! its call stack.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::disassemble::disassemble;
use super::entries::{Entry, entries, may_mean};
use super::namer::Namer;
use super::objects::{Code, CodeAddress, CodeObjects, ObjectId};
use super::unwinder::{Unwinder, stack_reader};
use crate::linux::Guest;
use crate::paging::AddressSpace;
use crate::{CpuState, Disk, Kernel, OpenFile, PhysicalMemory, Task, VirtAddr};

const LONGEST_INSTRUCTION: usize = 15;
/// Recent call stacks are cached to avoid unwinding. These limit the number of positions in the
/// cache, and the number of stacks for each position.
const MAX_POSITIONS: usize = 1 << 18;
const MAX_CALLERS: usize = 16;

/// An index in [`Contexts`], counted from 0.
pub type ContextId = u32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Context {
    pub pc: u64,
    pub task: Option<Task>,
    pub cpu: u8,
    /// The call stack, innermost frame first.
    pub stack: Arc<[CodeAddress]>,
    code: [u8; LONGEST_INSTRUCTION],
    is_32_bit: bool,
}

impl Context {
    pub fn instruction(&self) -> String {
        disassemble(&self.code, self.pc, self.is_32_bit)
    }
}

/// The key of the cache: an instruction's address, a stack pointer, a task and a CPU.
type Position = (u64, VirtAddr, Option<Task>, u8);
type SourceWords = Vec<(VirtAddr, u64)>;

/// Every distinct context that has been taken so far.
pub struct Contexts {
    kernel: Arc<Kernel>,
    unwinder: Unwinder,
    all: Vec<Context>,
    numbers: FxHashMap<Context, ContextId>,
    /// The contexts that were seen at each position, most recent first.
    recent: FxHashMap<Position, Vec<(SourceWords, ContextId)>>,
    entries: FxHashMap<(ObjectId, String), Vec<Entry>>,
    /// Only [`Self::is_called_from`] needs names while the guest runs.
    namer: Namer,
}

impl Contexts {
    pub fn new(kernel: Arc<Kernel>) -> Self {
        Self {
            unwinder: Unwinder::new(Arc::clone(&kernel)),
            namer: Namer::new(Arc::clone(&kernel)),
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

    /// Whether this function is on the context's call stack.
    pub fn is_called_from(&mut self, id: ContextId, function: &str) -> bool {
        self.all[id as usize].stack.iter().any(|&address| {
            let frames = self.namer.frames(self.unwinder.objects(), address);
            frames.iter().any(|it| may_mean(&it.function, function))
        })
    }

    /// The functions of the kernel and of its modules that are on the context's call stack, without
    /// those that were inlined.
    pub fn kernel_functions(&self, id: ContextId) -> impl Iterator<Item = &str> {
        self.get(id).stack.iter().filter_map(|address| {
            let symbols = match &self.objects().get(address.object).code {
                Code::Kernel => self.kernel.symbols(),
                Code::Module { symbols, .. } => symbols,
                _ => return None,
            };
            // The compiler moves rare paths to a function such as `zswap_store.cold`.
            symbols.at(address.offset)?.name.split('.').next()
        })
    }

    pub(super) fn object_of(
        &mut self,
        memory: &dyn PhysicalMemory,
        root_disk: &dyn Disk,
        file: OpenFile,
    ) -> Option<ObjectId> {
        let files = (self.unwinder).files(Guest::new(&self.kernel, memory), root_disk);
        self.unwinder.object_of_file(files, file.0)
    }

    /// Finds the entry points of the functions with this name in a program or library.
    pub fn entries(
        &mut self,
        memory: &dyn PhysicalMemory,
        root_disk: &dyn Disk,
        file: OpenFile,
        name: &str,
    ) -> Vec<Entry> {
        let Some(object) = self.object_of(memory, root_disk, file) else {
            return Vec::new();
        };
        let find = || match &self.unwinder.objects().get(object).code {
            Code::Program(program) => entries(program, object, name),
            _ => Vec::new(),
        };
        let known = self.entries.entry((object, name.to_owned()));
        known.or_insert_with(find).clone()
    }

    /// Identifies the instruction at `pc` in the current process, if it belongs to a program or
    /// library.
    pub fn code_at(
        &mut self,
        (memory, cpu): (&dyn PhysicalMemory, u8),
        root_disk: &dyn Disk,
        pc: u64,
    ) -> Option<CodeAddress> {
        let guest = Guest::new(&self.kernel, memory).on_cpu(cpu);
        let vma = guest.mm(guest.current()?)?.vma_at(VirtAddr(pc))?;
        let files = self.unwinder.files(guest, root_disk);
        let object = self.unwinder.object_of_file(files, vma.file?)?;
        let Code::Program(program) = &self.objects().get(object).code else {
            return None;
        };
        let offset = program.address_of(vma.offset_of(VirtAddr(pc)))?;
        Some(CodeAddress { object, offset })
    }

    /// Reads what the current process has mapped at `address` from the program or library itself.
    /// This serves for constants on a page that the process has not touched yet.
    pub fn read_mapped_file(
        &mut self,
        (memory, cpu): (&dyn PhysicalMemory, u8),
        root_disk: &dyn Disk,
        address: u64,
        buffer: &mut [u8],
    ) -> Option<()> {
        let guest = Guest::new(&self.kernel, memory).on_cpu(cpu);
        let vma = guest.mm(guest.current()?)?.vma_at(VirtAddr(address))?;
        let file = OpenFile(vma.file.filter(|_| !vma.is_writable())?);
        let object = self.object_of(memory, root_disk, file)?;
        let Code::Program(program) = &self.objects().get(object).code else {
            return None;
        };
        let rest = program
            .bytes
            .get(vma.offset_of(VirtAddr(address)) as usize..)?;
        buffer.copy_from_slice(rest.get(..buffer.len())?);
        Some(())
    }

    /// Returns the number of the current context. Call this while `cpu` is executing the
    /// instruction.
    pub fn take(
        &mut self,
        memory: &dyn PhysicalMemory,
        root_disk: &dyn Disk,
        cpu: &CpuState,
    ) -> ContextId {
        let guest = Guest::new(&self.kernel, memory).on_cpu(cpu.index);
        let (task, space) = (
            guest.running_task(cpu),
            guest.address_space(cpu.page_tables()),
        );
        if self.recent.len() == MAX_POSITIONS {
            self.recent.clear();
        }
        let position = (cpu.rip, cpu.stack_pointer(), task, cpu.index);
        let callers = self.recent.entry(position).or_default();
        let mut word = stack_reader(space);
        let mut is_unchanged =
            |words: &SourceWords| words.iter().all(|&(at, was)| word(at) == Some(was));
        if let Some(index) = callers.iter().position(|(words, _)| is_unchanged(words)) {
            callers[..=index].rotate_right(1);
            return callers[0].1;
        }

        let stack = self.unwinder.stack(memory, root_disk, cpu);
        let context = Context {
            pc: cpu.rip,
            task,
            cpu: cpu.index,
            stack: stack.frames.into(),
            is_32_bit: cpu.is_32_bit,
            code: code_at(space, VirtAddr(cpu.rip)),
        };
        let id = *self.numbers.entry(context).or_insert_with_key(|context| {
            self.all.push(context.clone());
            self.all.len() as ContextId - 1
        });
        if let Some(source_words) = stack.source_words {
            callers.truncate(MAX_CALLERS - 1);
            callers.insert(0, (source_words, id));
        }
        id
    }
}

fn code_at(space: AddressSpace, pc: VirtAddr) -> [u8; LONGEST_INSTRUCTION] {
    let mut code = [0; LONGEST_INSTRUCTION];
    // A failed read still fills the bytes on the first page. If the instruction reaches the next
    // page, that page is mapped.
    let _ = space.read(pc, &mut code);
    code
}
