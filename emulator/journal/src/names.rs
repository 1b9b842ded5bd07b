//! Turns the call stacks that were captured during a play into function names and source lines.

use std::collections::HashMap;
use std::sync::Arc;

use linger_introspection::{CodeAddress, ContextId, Contexts, Namer, Shapes};
use linger_records::{Code, CodeFile, Frame, StackId};

/// Looks each address, stack and instruction up only once, and numbers the stacks as it goes.
pub struct Names<'a> {
    contexts: &'a Contexts,
    namer: Namer,
    shapes: Shapes,
    frames: HashMap<CodeAddress, Vec<Frame>>,
    stack_ids: HashMap<Arc<[CodeAddress]>, StackId>,
    code: HashMap<ContextId, Code>,
    /// The stacks that have been named so far, indexed by [`StackId`].
    pub stacks: Vec<Vec<Frame>>,
}

impl<'a> Names<'a> {
    pub fn new(contexts: &'a Contexts, namer: Namer) -> Self {
        Self {
            contexts,
            namer,
            shapes: Shapes::default(),
            frames: HashMap::new(),
            stack_ids: HashMap::new(),
            code: HashMap::new(),
            stacks: Vec::new(),
        }
    }

    pub fn code(&mut self, id: ContextId) -> Code {
        if let Some(code) = self.code.get(&id) {
            return code.clone();
        }
        let context = self.contexts.get(id);
        let code = Code {
            pc: context.pc,
            instruction: context.instruction(),
            pid: context.task.map(|task| task.pid),
            process: context.task.map(|task| task.name.to_string()),
            in_interrupt: context.task.is_some_and(|task| task.in_interrupt),
            cpu: context.cpu,
            stack: self.stack(&context.stack),
        };
        self.code.insert(id, code.clone());
        code
    }

    /// Names a context's stack without giving it a number.
    pub fn frames_of(&mut self, id: ContextId) -> Vec<Frame> {
        let addresses = self.contexts.get(id).stack.iter();
        addresses.flat_map(|&it| self.frames(it).to_vec()).collect()
    }

    /// Names a context's stack without those innermost functions for which `skip` is true.
    pub fn stack_outside(&mut self, id: ContextId, skip: impl Fn(&Frame) -> bool) -> StackId {
        let addresses = self.contexts.get(id).stack.iter().copied();
        // The last frame of an address is the function itself. Those before it were inlined.
        let is_skipped = |&address: &CodeAddress| self.frames(address).last().is_some_and(&skip);
        let outside = Arc::from_iter(addresses.skip_while(is_skipped));
        self.stack(&outside)
    }

    /// The files whose frames lack debug information.
    pub fn unresolved_files(&self) -> Vec<CodeFile> {
        self.namer.unresolved_files()
    }

    fn stack(&mut self, addresses: &Arc<[CodeAddress]>) -> StackId {
        if let Some(&id) = self.stack_ids.get(addresses) {
            return id;
        }
        let id = self.stacks.len() as StackId;
        let frames = Vec::from_iter(addresses.iter().flat_map(|&it| self.frames(it).to_vec()));
        self.stacks.push(frames);
        self.stack_ids.insert(Arc::clone(addresses), id);
        id
    }

    fn frames(&mut self, address: CodeAddress) -> &[Frame] {
        let objects = self.contexts.objects();
        (self.frames.entry(address)).or_insert_with(|| {
            let mut frames = self.namer.frames(objects, address);
            for frame in frames.iter_mut().filter(|it| it.function.contains("+0x")) {
                frame.shape = self.shapes.of(objects, address);
            }
            frames
        })
    }
}
