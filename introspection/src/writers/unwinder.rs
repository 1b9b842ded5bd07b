//! Takes the call stack of a running guest.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::files::Files;
use super::objects::{Code, CodeAddress, CodeObjects, ObjectId, Program};
use super::orc::Orc;
use super::registers::{RIP, RSP, Registers};
use super::user_stacks::UserRules;
use crate::linux::Guest;
use crate::linux::vma::{Mm, Vma};
use crate::paging::{AddressSpace, read_pages};
use crate::{CpuState, Disk, Kernel, PhysicalMemory, VirtAddr};

pub(super) const MAX_FRAMES: usize = 64;
/// The limit on the total size of the guest's files that are kept in the host's memory.
const FILE_BUDGET: u64 = 1 << 30;
const MAX_VDSO_SIZE: u64 = 1 << 16;
const MODULE_NAME_SIZE: usize = 56;
/// The names that the two parts of an inode's modification time have had.
const MODIFICATION_TIMES: [[&str; 2]; 3] = [
    ["inode.i_mtime_sec", "inode.i_mtime_nsec"],
    ["inode.__i_mtime.tv_sec", "inode.__i_mtime.tv_nsec"],
    ["inode.i_mtime.tv_sec", "inode.i_mtime.tv_nsec"],
];

/// Distinguishes a file from earlier files with the same inode number, and from its own earlier
/// contents.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FileVersion([u64; 5]);

impl FileVersion {
    fn of(guest: &Guest, inode: VirtAddr) -> Option<Self> {
        let get = |path| guest.get(inode, path);
        let mut names = MODIFICATION_TIMES.into_iter();
        let [seconds, nanoseconds] = (names.find(|[seconds, _]| guest.kernel.has_field(seconds)))
            .unwrap_or(MODIFICATION_TIMES[0]);
        let modified = get(seconds)? << 32 | get(nanoseconds)?;
        Some(Self([
            get("inode.i_sb")?,
            get("inode.i_ino")?,
            get("inode.i_generation")?,
            get("inode.i_size")?,
            modified,
        ]))
    }
}

/// One range of a module's memory, as it was when a call stack first referred to it.
struct ModulePart {
    module: VirtAddr,
    name: [u8; MODULE_NAME_SIZE],
    extent: Range<VirtAddr>,
    object: ObjectId,
}

/// A call stack.
pub struct Stack {
    /// Up to 64 frames and those of a script, innermost first.
    pub frames: Vec<CodeAddress>,
    /// The addresses and values of the stack words that the frames were derived from. As long as
    /// those words, rip and rsp are unchanged, so is the call stack. This is `None` if some frame
    /// did not come from such a word.
    pub(super) source_words: Option<Vec<(VirtAddr, u64)>>,
}

impl Stack {
    pub(super) fn push(&mut self, guest: &Guest, address: CodeAddress, frame: &Registers) {
        self.depend_on(guest, frame);
        self.frames.push(address);
    }

    /// Ends the stack before a frame whose instruction is in no code. With another return address
    /// in the same word, the stack would go on.
    pub(super) fn cut_short<T>(&mut self, guest: &Guest, frame: &Registers) -> Option<T> {
        self.depend_on(guest, frame);
        None
    }

    fn depend_on(&mut self, guest: &Guest, frame: &Registers) {
        let is_innermost = self.frames.is_empty();
        let add_source_words = |words: &mut Vec<_>| {
            let (rip, rsp) = (frame.address(RIP)?, frame.address(RSP)?);
            match frame.saved_in {
                Some(saved) => words.extend([
                    (guest.member(saved, "pt_regs.ip")?, rip.0),
                    (guest.member(saved, "pt_regs.sp")?, rsp.0),
                ]),
                // The word's other half is an argument, which would change all the time.
                None if frame.after_call && frame.is_32_bit => return None,
                None if let Some(slot) = frame.return_slot => words.push((slot, rip.0)),
                None if frame.after_call => words.push((rsp - 8, rip.0)),
                None => is_innermost.then_some(())?,
            }
            Some(())
        };
        if self
            .source_words
            .as_mut()
            .and_then(add_source_words)
            .is_none()
        {
            self.source_words = None;
        }
    }
}

/// Unwinds call stacks. It caches each file that a stack refers to, and each instruction's
/// unwinding rule.
pub struct Unwinder {
    kernel: Arc<Kernel>,
    pub(super) objects: CodeObjects,
    files: FxHashMap<FileVersion, ObjectId>,
    file_budget: u64,
    /// The vDSO of 64-bit programs, and that of 32-bit ones.
    vdsos: [Option<ObjectId>; 2],
    module_parts: Vec<ModulePart>,
    kernel_rules: FxHashMap<CodeAddress, Option<Orc>>,
    pub(super) user_rules: UserRules,
}

impl Unwinder {
    pub fn new(kernel: Arc<Kernel>) -> Self {
        Self {
            kernel,
            objects: CodeObjects::new(),
            files: FxHashMap::default(),
            file_budget: FILE_BUDGET,
            vdsos: [None; 2],
            module_parts: Vec::new(),
            kernel_rules: FxHashMap::default(),
            user_rules: UserRules::default(),
        }
    }

    pub fn objects(&self) -> &CodeObjects {
        &self.objects
    }

    /// Takes the current call stack. In a system call or a fault, the stack continues into the
    /// process. In an interrupt it does not, because the interrupted process is not the cause.
    pub fn stack(
        &mut self,
        memory: &dyn PhysicalMemory,
        root_disk: &dyn Disk,
        cpu: &CpuState,
    ) -> Stack {
        let kernel = Arc::clone(&self.kernel);
        let guest = Guest::new(&kernel, memory).on_cpu(cpu.index);
        let mut stack = Stack {
            frames: Vec::new(),
            source_words: Some(Vec::new()),
        };
        let user_frame = if cpu.in_user_mode() {
            Some(Registers::of(cpu))
        } else {
            let reached = self.unwind_kernel(&guest, Registers::of(cpu), &mut stack);
            reached
                .or_else(|| entry_frame(&guest, cpu))
                .filter(|_| !guest.in_interrupt())
        };
        if let Some((frame, mm)) = user_frame.zip(guest.current().and_then(|task| guest.mm(task))) {
            let task = guest.running_task(cpu).unwrap_or_default();
            self.unwind_user(self.files(guest, root_disk), (task, mm), frame, &mut stack);
        }
        if stack.frames.is_empty() {
            let (object, offset) = (ObjectId::ANONYMOUS, cpu.rip);
            stack.frames.push(CodeAddress { object, offset });
        }
        stack
    }

    /// Adds the kernel's frames to `stack`. Returns the user-mode registers if unwinding reaches
    /// them.
    fn unwind_kernel(
        &mut self,
        guest: &Guest,
        mut frame: Registers,
        stack: &mut Stack,
    ) -> Option<Registers> {
        while stack.frames.len() < MAX_FRAMES {
            let instruction = frame.instruction()?;
            if !instruction.is_kernel() {
                return match frame.after_call {
                    true => stack.cut_short(guest, &frame),
                    false => Some(frame),
                };
            }
            let (object, module) = match guest.kernel.image_physical(instruction.0) {
                Some(_) => (ObjectId::KERNEL, None),
                None => match self.module_part(guest, instruction) {
                    Some(part) => (part.object, Some(part.module)),
                    None => {
                        // Code such as the copied loop that ends a hibernation is still the writer.
                        if stack.frames.is_empty() {
                            let (object, offset) = (ObjectId::KERNEL, instruction.0);
                            stack.push(guest, CodeAddress { object, offset }, &frame);
                        }
                        return stack.cut_short(guest, &frame);
                    }
                },
            };
            let offset = instruction.0;
            let address = CodeAddress { object, offset };
            stack.push(guest, address, &frame);
            let rule = self.kernel_rules.entry(address);
            frame = match rule.or_insert_with(|| Orc::find(guest, module, instruction)) {
                Some(orc) => orc.caller(guest, &frame)?,
                None => by_kernel_frame_pointer(guest, &frame)?,
            };
        }
        None
    }

    fn module_part(&mut self, guest: &Guest, address: VirtAddr) -> Option<&ModulePart> {
        let name_of = |module| guest.array(guest.member(module, "module.name")?);
        let extent_in = |module| guest.module_extents(module).find(|e| e.contains(&address));
        let known = self.module_parts.iter().position(|part| {
            part.extent.contains(&address)
                && name_of(part.module) == Some(part.name)
                && extent_in(part.module).as_ref() == Some(&part.extent)
        });
        if let Some(index) = known {
            return self.module_parts.get(index);
        }
        let module = guest.module_at(address)?;
        let code = Code::Module {
            base: guest.module_extents(module).next()?.start.0,
            symbols: guest.module_symbols(module).unwrap_or_default(),
        };
        self.module_parts.push(ModulePart {
            module,
            name: name_of(module)?,
            extent: extent_in(module)?,
            object: self.objects.add(guest.module_name(module)?, code),
        });
        self.module_parts.last()
    }

    pub(super) fn object_of(&mut self, files: Files, mm: Mm, vma: &Vma) -> Option<ObjectId> {
        let guest = &files.guest;
        let Some(file) = vma.file else {
            (vma.extent.start == mm.user_address("mm_struct.context.vdso")?).then_some(())?;
            let is_32_bit = mm.space.pointer_size == 4;
            let index = usize::from(is_32_bit);
            self.vdsos[index] = self.vdsos[index].or_else(|| self.add_vdso(guest, is_32_bit));
            return self.vdsos[index];
        };
        self.object_of_file(files, file)
    }

    pub(super) fn files<'a>(&self, guest: Guest<'a>, root_disk: &'a dyn Disk) -> Files<'a> {
        Files {
            guest,
            root_disk,
            max_size: self.file_budget,
        }
    }

    pub(super) fn object_of_file(&mut self, files: Files, file: VirtAddr) -> Option<ObjectId> {
        let guest = &files.guest;
        let inode = guest.file_inode(file)?;
        let version = FileVersion::of(guest, inode)?;
        if let Some(&object) = self.files.get(&version) {
            return Some(object);
        }
        let path = guest.file_path(file)?;
        let bytes = files.read_inode(inode);
        let program =
            bytes.and_then(|bytes| Program::new(&path, bytes, |path| files.read_path(path)));
        let code = program.map_or(Code::Opaque, |program| {
            let size = program.bytes.len() + program.debug_bytes.as_ref().map_or(0, Vec::len);
            self.file_budget = self.file_budget.saturating_sub(size as u64);
            Code::Program(Box::new(program))
        });
        let object = self.objects.add(path, code);
        self.files.insert(version, object);
        Some(object)
    }

    /// Reads the vDSO from the kernel's copy, because a process has mapped only the pages that it
    /// has touched.
    fn add_vdso(&mut self, guest: &Guest, is_32_bit: bool) -> Option<ObjectId> {
        let name = match is_32_bit {
            true => guest.kernel.either_symbol("vdso_image_32", "vdso32_image"),
            false => guest.kernel.either_symbol("vdso_image_64", "vdso64_image"),
        };
        let image = guest.kernel.address_of(name)?;
        let mut bytes = vec![0; guest.get(image, "vdso_image.size")?.min(MAX_VDSO_SIZE) as usize];
        guest.read(guest.pointer(image, "vdso_image.data")?, &mut bytes)?;
        let program = Program::new("", bytes, |_| None)?;
        Some(
            self.objects
                .add("[vdso]".into(), Code::Program(Box::new(program))),
        )
    }
}

/// Reads a process's own size of words from a stack, with one page walk for each page.
pub(super) fn stack_reader(space: AddressSpace<'_>) -> impl FnMut(VirtAddr) -> Option<u64> {
    let mut last = None;
    move |address| {
        let translate = |address: VirtAddr| {
            if last.is_none_or(|(page, _)| page != address.page()) {
                last = Some((address.page(), space.translate(address.page())?));
            }
            Some(last?.1 + address.page_offset())
        };
        let mut bytes = [0; 8];
        read_pages(
            space.memory,
            translate,
            address,
            &mut bytes[..space.pointer_size as usize],
        )?;
        Some(u64::from_le_bytes(bytes))
    }
}

/// Unwinds one frame in a kernel without ORC. There, an odd frame pointer refers to an interrupt's
/// `pt_regs`.
fn by_kernel_frame_pointer(guest: &Guest, frame: &Registers) -> Option<Registers> {
    match frame.address(super::registers::RBP)? {
        pointer if pointer.0 & 1 == 1 && pointer.is_kernel() && frame.after_call => {
            Some(Registers::saved_in(guest, pointer - 1))
        }
        _ => {
            // The interrupt stack may lie above or below the task's, so allow any kernel address as
            // the next frame.
            let mut frame = *frame;
            frame.values[RSP] = Some(1 << 63);
            frame.by_frame_pointer(|address| guest.word(address))
        }
    }
}

/// The registers with which the current task entered the kernel. They are used when unwinding the
/// kernel's stack fails before it reaches user mode.
fn entry_frame(guest: &Guest, cpu: &CpuState) -> Option<Registers> {
    let task = guest.current()?;
    let saved = guest.user_registers(task)?;
    let pointer = cpu.stack_pointer();
    let frame = if (guest.kernel_stack(task)?.start..saved).contains(&pointer) {
        Registers::saved_in(guest, saved)
    } else if (saved..=guest.member(saved, "pt_regs.ip")?).contains(&pointer) {
        // The kernel's entry code is still pushing the registers.
        Registers::of(cpu).returning_by(guest, saved)
    } else {
        return None;
    };
    frame
        .address(RIP)
        .is_some_and(|rip| !rip.is_kernel())
        .then_some(frame)
}
