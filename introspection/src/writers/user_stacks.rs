//! Unwinds the part of a call stack that is in a process, and adds the frames of its script.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::call_frames::Rule;
use super::epilogue::Epilogue;
use super::files::Files;
use super::objects::{Code, CodeAddress, ObjectId, Program};
use super::registers::{RBP, RIP, RSP, Registers};
use super::unwinder::{MAX_FRAMES, Stack, Unwinder, stack_reader};
use crate::hotspot::Types;
use crate::linux::vma::{Mm, Vma};
use crate::scripts::java::HotSpot;
use crate::scripts::v8::V8;
use crate::scripts::{FrameNumber, Reader};
use crate::{Task, VirtAddr};

const MAX_KNOWN_PROCESSES: usize = 1 << 10;

/// How to find the caller of one instruction in a file.
enum Method {
    CallFrames(Rule),
    Epilogue(Epilogue),
    FramePointer,
    /// V8's interpreter and its built-in functions are in its own file, and run in a script's frames.
    V8(V8),
}

impl Method {
    fn of(program: &Program, offset: u64, frame: &Registers) -> Self {
        let after_call = frame.after_call;
        if let Some(rule) = program.call_frames.as_ref().and_then(|it| it.rule(offset)) {
            Self::CallFrames(rule)
        } else if let Some(v8) = program.v8() {
            Self::V8(v8)
        } else if frame.is_32_bit || program.allocators().0.go {
            Self::FramePointer
        } else {
            let start = offset.wrapping_add(after_call.into());
            Epilogue::find(start, after_call, |at| program.bytes_at(at))
                .map_or(Self::FramePointer, Self::Epilogue)
        }
    }
}

/// What generates the code that a process runs from anonymous memory.
#[derive(Clone)]
enum Compiler {
    HotSpot(Rc<Types>),
    V8(V8),
    Unknown,
}

#[derive(Default)]
pub struct UserRules {
    methods: FxHashMap<CodeAddress, Method>,
    /// A process is known by its id and the start of its stack, which `execve` changes.
    compilers: FxHashMap<(u32, Option<VirtAddr>), Compiler>,
}

fn in_script(number: FrameNumber) -> CodeAddress {
    CodeAddress {
        object: ObjectId::SCRIPTS,
        offset: number.into(),
    }
}

/// One stack's walk through a process.
struct Walk<'w, 'a> {
    files: Files<'a>,
    task: Task,
    reader: Reader<'a>,
    stack: &'w mut Stack,
    /// The innermost interpreter, and the distance from its file's addresses to the process's.
    interpreter: Option<(ObjectId, u64)>,
    /// r14 and r15 in each frame from the interpreter's first on.
    interpreters_registers: Vec<[u64; 2]>,
}

impl Unwinder {
    pub(super) fn unwind_user(
        &mut self,
        files: Files,
        (task, mm): (Task, Mm),
        frame: Registers,
        stack: &mut Stack,
    ) {
        let mut walk = Walk {
            files,
            task,
            reader: Reader::new(mm, files),
            stack,
            interpreter: None,
            interpreters_registers: Vec::new(),
        };
        self.add_frames(&mut walk, frame);
        self.add_script(&mut walk);
        if walk.reader.has_used_register.get() {
            walk.stack.source_words = None;
        } else if let Some(words) = &mut walk.stack.source_words {
            words.extend(walk.reader.links.take());
        }
    }

    fn program(&self, object: ObjectId) -> Option<&Program> {
        match &self.objects.get(object).code {
            Code::Program(program) => Some(program),
            _ => None,
        }
    }

    fn add_frames(&mut self, walk: &mut Walk, mut frame: Registers) -> Option<()> {
        let (guest, mm) = (walk.files.guest, walk.reader.mm);
        let mut mappings: Vec<(Vma, ObjectId)> = Vec::new();
        let mut word = stack_reader(mm.space);
        while walk.stack.frames.len() < MAX_FRAMES {
            let instruction = frame.instruction()?;
            let known = mappings
                .iter()
                .position(|it| it.0.extent.contains(&instruction));
            if known.is_none() {
                let Some(vma) = mm.vma_at(instruction).filter(Vma::is_executable) else {
                    return walk.stack.cut_short(&guest, &frame);
                };
                let object = self
                    .object_of(walk.files, mm, &vma)
                    .unwrap_or(ObjectId::ANONYMOUS);
                mappings.push((vma, object));
            }
            let &(ref vma, object) = &mappings[known.unwrap_or(mappings.len() - 1)];
            let Code::Program(program) = &self.objects.get(object).code else {
                let offset = vma
                    .file
                    .map_or(instruction.0, |_| vma.offset_of(instruction));
                walk.stack
                    .push(&guest, CodeAddress { object, offset }, &frame);
                frame = self
                    .leave_generated_code(walk, &frame)
                    .or_else(|| frame.by_frame_pointer(&mut word))?;
                continue;
            };
            let Some(offset) = program.address_of(vma.offset_of(instruction)) else {
                return walk.stack.cut_short(&guest, &frame);
            };
            let address = CodeAddress { object, offset };
            walk.stack.push(&guest, address, &frame);
            if walk.interpreter.is_none() && program.interpreter().is_some() {
                walk.interpreter = Some((object, instruction.0.wrapping_sub(offset)));
            }
            if let (Some(_), [Some(r14), Some(r15)]) =
                (walk.interpreter, [14, 15].map(|it| frame.values[it]))
            {
                walk.interpreters_registers.push([r14, r15]);
            }
            let method = self.user_rules.methods.entry(address);
            frame = match method.or_insert_with(|| Method::of(program, offset, &frame)) {
                // The tables of 32-bit glibc's internal `memcpy` leave out a word that it pushes.
                Method::CallFrames(rule) if frame.is_32_bit && !frame.after_call => {
                    let mut popped = frame;
                    popped.values[RSP] = frame.values[RSP].map(|it| it.wrapping_add(4));
                    let is_code = |at| mm.vma_at(at).is_some_and(|it| it.is_executable());
                    let callers = [frame, popped].map(|it| rule.caller(&it, &mut word));
                    let found = callers
                        .iter()
                        .flatten()
                        .find(|it| it.instruction().is_some_and(is_code));
                    found.copied().or(callers[0])?
                }
                Method::CallFrames(rule) => rule.caller(&frame, &mut word)?,
                Method::Epilogue(epilogue) => epilogue.caller(&frame, &mut word)?,
                Method::FramePointer => frame.by_frame_pointer(&mut word)?,
                Method::V8(v8) => {
                    let function =
                        v8.frame_at(frame.address(RBP)?, &walk.reader, &mut self.objects.1);
                    walk.rename_last_frame(function.as_slice());
                    frame.by_frame_pointer(&mut word)?
                }
            };
        }
        Some(())
    }

    /// Names the frame that was added last, if a known compiler made its code. Gives its caller, unless
    /// that is found by the frame pointer.
    fn leave_generated_code(&mut self, walk: &mut Walk, frame: &Registers) -> Option<Registers> {
        match self.compiler(walk) {
            Compiler::HotSpot(types) => {
                let (types, reader, pid) = (&*types, &walk.reader, walk.task.pid);
                let registers = [RIP, RSP, RBP].map(|it| frame.address(it).unwrap_or_default());
                let found =
                    HotSpot { types, reader, pid }.frame_at(registers, &mut self.objects.1)?;
                let (space, slot) = (reader.mm.space, found.link + 8);
                walk.rename_last_frame(&found.methods);
                Some(Registers {
                    return_slot: Some(slot),
                    ..Registers::caller(
                        space.word(slot)?,
                        found.callers_stack_pointer,
                        space.word(found.link),
                    )
                })
            }
            Compiler::V8(v8) => {
                let function = v8.frame_at(frame.address(RBP)?, &walk.reader, &mut self.objects.1);
                walk.rename_last_frame(function.as_slice());
                None
            }
            Compiler::Unknown => None,
        }
    }

    fn compiler(&mut self, walk: &Walk) -> Compiler {
        let mm = walk.reader.mm;
        let process = (walk.task.pid, mm.user_address("mm_struct.start_stack"));
        if let Some(known) = self.user_rules.compilers.get(&process) {
            return known.clone();
        }
        let found = mm.vmas().filter(Vma::is_executable).find_map(|vma| {
            let object = self.object_of_file(walk.files, vma.file?)?;
            let program = self.program(object)?;
            program.v8().map(Compiler::V8).or_else(|| {
                program.symbol("gHotSpotVMStructs")?;
                let base = vma.extent.start - program.address_of(vma.offset)?;
                Some(Compiler::HotSpot(
                    Types::read(mm.space, base, &program.bytes)?.into(),
                ))
            })
        });
        let compilers = &mut self.user_rules.compilers;
        if compilers.len() == MAX_KNOWN_PROCESSES {
            compilers.clear();
        }
        compilers
            .entry(process)
            .or_insert(found.unwrap_or(Compiler::Unknown))
            .clone()
    }

    /// Puts a script's frames where its interpreter's main loop is on the stack.
    fn add_script(&mut self, walk: &mut Walk) -> Option<()> {
        let (object, bias) = walk.interpreter?;
        let program = self.program(object)?;
        let interpreter = program.interpreter()?;
        let main_loop =
            (program.call_frames.as_ref()).and_then(|it| it.function(interpreter.main_loop));
        let frames = &mut walk.stack.frames;
        let is_main_loop = |it: &CodeAddress| {
            it.object == object
                && main_loop
                    .as_ref()
                    .is_some_and(|all| all.contains(&it.offset))
        };
        let place = frames.iter().position(is_main_loop).or_else(|| {
            // A compiler may have split the loop, and its parts have no symbols.
            let first = frames.iter().position(|it| it.object == object)?;
            Some(
                first
                    + frames[first..]
                        .iter()
                        .take_while(|it| it.object == object)
                        .count(),
            )
        })?;
        let script = interpreter.frames(
            bias,
            (walk.task, &walk.interpreters_registers),
            &walk.reader,
            &mut self.objects.1,
        );
        // The first frame is always the instruction itself.
        frames.splice(
            place.max(1)..place.max(1),
            script.into_iter().map(in_script),
        );
        Some(())
    }
}

impl Walk<'_, '_> {
    fn rename_last_frame(&mut self, functions: &[FrameNumber]) {
        if !functions.is_empty() {
            self.stack.frames.pop();
            self.stack
                .frames
                .extend(functions.iter().copied().map(in_script));
        }
    }
}
