//! Keeps the programs, libraries and modules that call stacks refer to, so that their functions can
//! be named after the guest has unloaded or deleted them.

use std::ops::Range;

use object::{Object, ObjectSegment};

use super::call_frames::CallFrames;
use super::debug_links::find_in_guest;
use super::runtimes::Runtimes;
use crate::scripts::ScriptFrames;
use crate::symbols::Symbols;

pub(super) type Elf<'a> = object::File<'a>;

/// An index in [`CodeObjects`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ObjectId(pub u32);

impl ObjectId {
    pub const KERNEL: Self = Self(0);
    pub const ANONYMOUS: Self = Self(1);
    /// An offset in this object is the number of a script's frame.
    pub const SCRIPTS: Self = Self(2);
}

/// Identifies an instruction independently of where its file was loaded. It is meaningful only with
/// the [`CodeObjects`] that it came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CodeAddress {
    pub(super) object: ObjectId,
    /// The address as the object's own symbol table has it. In a caller's frame, this is the last
    /// byte of the call instruction.
    pub(super) offset: u64,
}

impl CodeAddress {
    pub fn offset(self) -> u64 {
        self.offset
    }
}

pub(super) enum Code {
    Kernel,
    Module {
        base: u64,
        symbols: Symbols,
    },
    Program(Box<Program>),
    /// Generated code, or a file that cannot be read.
    Opaque,
}

/// An executable, a shared library or the vDSO.
pub(crate) struct Program {
    pub bytes: Vec<u8>,
    /// The separate debug file, if the guest has one.
    pub debug_bytes: Option<Vec<u8>>,
    /// The file in which `dwz` has put a part of the DWARF, if the guest has it.
    pub supplement_bytes: Option<Vec<u8>>,
    pub(super) runtimes: Runtimes,
    pub(super) call_frames: Option<CallFrames>,
    /// Each segment's range in the file, and its virtual address.
    segments: Vec<(Range<u64>, u64)>,
}

impl Program {
    /// Parses the ELF file at `path` in the guest. `read_file` is called with the paths that its
    /// debug file could have there.
    pub fn new(
        path: &str,
        bytes: Vec<u8>,
        read_file: impl Fn(&str) -> Option<Vec<u8>>,
    ) -> Option<Self> {
        let elf = Elf::parse(&bytes[..]).ok()?;
        let segments = elf.segments().map(|segment| {
            let (start, size) = segment.file_range();
            (start..start.saturating_add(size), segment.address())
        });
        let (debug_bytes, supplement_bytes) = find_in_guest(path, &bytes, read_file);
        Some(Self {
            debug_bytes,
            supplement_bytes,
            runtimes: Runtimes::default(),
            call_frames: CallFrames::new(&elf),
            segments: segments.collect(),
            bytes,
        })
    }

    pub fn address_of(&self, file_offset: u64) -> Option<u64> {
        let (place, address) = self.segments.iter().find(|s| s.0.contains(&file_offset))?;
        Some(address.wrapping_add(file_offset - place.start))
    }

    pub fn file_offset_of(&self, address: u64) -> Option<u64> {
        self.segments.iter().find_map(|(place, start)| {
            let offset = place.start.checked_add(address.checked_sub(*start)?)?;
            place.contains(&offset).then_some(offset)
        })
    }
}

pub(super) struct CodeObject {
    pub name: String,
    pub code: Code,
}

/// The kernel, and every module and file that has appeared in a call stack.
pub struct CodeObjects(Vec<CodeObject>, pub(super) ScriptFrames);

impl CodeObjects {
    pub(super) fn new() -> Self {
        let mut objects = Self(Vec::new(), ScriptFrames::default());
        objects.add("vmlinux".into(), Code::Kernel);
        objects.add("[anon]".into(), Code::Opaque);
        objects.add("[script]".into(), Code::Opaque);
        objects
    }

    pub(super) fn add(&mut self, name: String, code: Code) -> ObjectId {
        self.0.push(CodeObject { name, code });
        ObjectId(self.0.len() as u32 - 1)
    }

    pub(super) fn get(&self, id: ObjectId) -> &CodeObject {
        self.0
            .get(id.0 as usize)
            .unwrap_or(&self.0[ObjectId::ANONYMOUS.0 as usize])
    }

    /// The name of the object that holds `address`: `vmlinux`, a module's name, a path in the
    /// guest, `[vdso]` or `[anon]`.
    pub fn name(&self, address: CodeAddress) -> &str {
        &self.get(address.object).name
    }
}
