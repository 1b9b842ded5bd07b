//! Reads the call stacks of scripts and of managed code, which the CPU's stack does not name.
//!
//! Python, Perl and PHP keep their frames in structures of their own, so an [`Interpreter`] lists them
//! all at once. HotSpot and V8 keep theirs on the CPU's stack, where they are read one at a time.

pub mod java;
mod perl;
mod php;
mod python;
mod reader;
pub mod v8;

use linger_records::{Frame, Language};
use rustc_hash::FxHashMap;

use crate::Task;
use crate::writers::Program;
pub use reader::Reader;

/// The most frames of a script on one stack. Of a deeper one, the innermost are kept.
const MAX_FRAMES: usize = 32;
/// The most links of an interpreter's list that are followed, whether or not they give a frame.
const MAX_LINKS: usize = 1024;
/// These limit what a guest can make the host remember.
const MAX_NAMED_FRAMES: usize = 1 << 18;
const MAX_REMEMBERED: usize = 1 << 16;

/// An index in [`ScriptFrames`].
pub type FrameNumber = u32;

/// Every distinct frame of a script that has been read.
#[derive(Default)]
pub struct ScriptFrames {
    all: Vec<Frame>,
    numbers: FxHashMap<Frame, FrameNumber>,
    /// The frame that some pointers of a process stood for, which saves reading its names again.
    remembered: FxHashMap<(u32, [u64; 3]), FrameNumber>,
    /// The same for a line alone.
    lines: FxHashMap<(u32, [u64; 3]), u32>,
}

impl ScriptFrames {
    fn line_once(&mut self, key: (u32, [u64; 3]), find: impl FnOnce() -> u32) -> u32 {
        if self.lines.len() == MAX_REMEMBERED {
            self.lines.clear();
        }
        *self.lines.entry(key).or_insert_with(find)
    }

    pub fn get(&self, number: FrameNumber) -> Option<&Frame> {
        self.all.get(number as usize)
    }

    fn add(&mut self, frame: Frame) -> Option<FrameNumber> {
        if let Some(&number) = self.numbers.get(&frame) {
            return Some(number);
        }
        let number = (self.all.len() < MAX_NAMED_FRAMES).then_some(self.all.len() as FrameNumber)?;
        self.all.push(frame.clone());
        self.numbers.insert(frame, number);
        Some(number)
    }

    fn add_once(
        &mut self,
        key: (u32, [u64; 3]),
        read: impl FnOnce() -> Option<Frame>,
    ) -> Option<FrameNumber> {
        if let Some(&number) = self.remembered.get(&key) {
            return Some(number);
        } else if self.remembered.len() == MAX_REMEMBERED {
            self.remembered.clear();
        }
        let number = self.add(read()?)?;
        self.remembered.insert(key, number);
        Some(number)
    }
}

fn frame(language: Language, function: String, source: Option<(String, u32)>) -> Frame {
    Frame {
        function,
        object: language.name().to_owned(),
        source,
        is_inlined: false,
        unresolved: None,
        shape: None,
    }
}

/// An interpreter in a program or library. Its addresses are those of that file's symbols.
#[derive(Clone, Copy)]
pub struct Interpreter {
    language: Language,
    /// The variable from which its frames are reached.
    root: u64,
    /// The function that runs a script's instructions.
    pub main_loop: u64,
    /// The function that it calls once the script has ended, and before it tears anything down.
    pub shutdown: u64,
    /// Python's minor version.
    version: u8,
}

impl Interpreter {
    pub fn of(program: &Program) -> Option<Self> {
        let kinds = [
            (
                Language::Python,
                ["_PyRuntime", "_PyEval_EvalFrameDefault", "Py_FinalizeEx"],
            ),
            // These two come after `END` blocks and shutdown functions, which are part of the script.
            (
                Language::Perl,
                ["PL_curinterp", "Perl_runops_standard", "PerlIO_destruct"],
            ),
            (
                Language::Php,
                ["executor_globals", "execute_ex", "zend_call_destructors"],
            ),
        ];
        kinds.into_iter().find_map(|(language, names)| {
            let [root, main_loop, shutdown] = names.map(|name| program.symbol(name));
            let version = program
                .symbol("Py_Version")
                .and_then(|at| program.bytes_at(at)?.get(2));
            Some(Self {
                language,
                root: root?,
                main_loop: main_loop?,
                shutdown: shutdown?,
                version: version.copied().unwrap_or(0),
            })
        })
    }

    /// The frames of the script that a thread is running, innermost first. `bias` is the distance
    /// from the file's addresses to the process's. `registers` has r14 and r15 for each of the CPU's
    /// frames, which is where PHP keeps its place.
    pub fn frames(
        &self,
        bias: u64,
        (task, registers): (Task, &[[u64; 2]]),
        reader: &Reader,
        frames: &mut ScriptFrames,
    ) -> Vec<FrameNumber> {
        let (root, mut found) = (crate::VirtAddr(self.root) + bias, Vec::new());
        // The frames that were read before a walk failed are still right.
        match self.language {
            Language::Python => {
                python::walk((root, self.version), task, reader, frames, &mut found)
            }
            Language::Perl => perl::walk(root, task, reader, frames, &mut found),
            _ => php::walk(root, registers, reader, frames, &mut found),
        };
        found
    }
}
