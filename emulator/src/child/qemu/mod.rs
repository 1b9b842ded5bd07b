//! Calls into the QEMU library. `abi.h` documents each of them.
#![allow(unsafe_code, reason = "this is the C boundary")]

pub mod abi;
mod translator;

use std::ffi::{CString, OsString, c_char};
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::{io, slice};

use linger_journal::{CpuIndex, Position};

use crate::error::Error;
pub use abi::{CodeSite, Restart};
pub use translator::Translator;

/// The names of all the operations that QEMU can put in a translated block.
pub struct Vocabulary {
    pub opcodes: Vec<String>,
    pub helpers: Vec<String>,
}

impl Vocabulary {
    pub fn of(library: &Path) -> Result<Self, Error> {
        Ok(Qemu::load(library)?.vocabulary())
    }
}

/// The loaded library. The functions that need no care are reached through `Deref`.
#[derive(Clone, Copy)]
pub struct Qemu(&'static abi::Qemu);

impl std::ops::Deref for Qemu {
    type Target = abi::Qemu;

    fn deref(&self) -> &abi::Qemu {
        self.0
    }
}

impl Qemu {
    pub fn load(path: &Path) -> Result<Self, Error> {
        // SAFETY: the library is our own build, and is never unloaded. Its one symbol is the
        // table, which starts with its version.
        let table: &'static abi::Qemu = unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(path)?));
            &**library.get::<*const abi::Qemu>(b"linger_qemu")?
        };
        match table.version == abi::ABI_VERSION {
            true => Ok(Self(table)),
            false => Err(Error::Version),
        }
    }

    pub fn vocabulary(self) -> Vocabulary {
        let names = |name: extern "C" fn(u32) -> Option<abi::Name>| {
            (0..)
                .map_while(|index| name(index))
                .map(abi::Name::text)
                .collect()
        };
        Vocabulary {
            opcodes: names(self.opcode_name),
            helpers: names(self.helper_name),
        }
    }

    pub fn start(
        self,
        arguments: Vec<OsString>,
        engine: &'static abi::Engine,
        elastic: bool,
        seed: u64,
    ) -> ! {
        let arguments: Vec<CString> = std::iter::once("qemu".into())
            .chain(arguments)
            .map(|argument| CString::new(argument.into_vec()).expect("no argument holds a NUL"))
            .collect();
        let mut pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
        pointers.push(std::ptr::null());
        // SAFETY: the list ends in NULL, and lives for ever, because the call never returns.
        unsafe {
            (self.run)(
                arguments.len() as i32,
                pointers.as_ptr(),
                engine,
                elastic,
                seed,
            )
        }
    }

    /// Gives the position of the instruction at `site`, or of the next one if there is no site.
    pub fn position_at(self, cpu: CpuIndex, site: CodeSite) -> Position {
        let mut position = Position::default();
        (self.position)(cpu.0.into(), site, &mut position);
        position
    }

    /// Copies a part of the NE2000's own memory, or all of it.
    pub fn copy_nic_memory(self, part: Option<Range<usize>>) -> Vec<u8> {
        let mut size = 0;
        let start = (self.nic_memory)(&mut size);
        if size == 0 {
            return Vec::new();
        }
        // SAFETY: the card is never unplugged, and does not run while we copy.
        let memory = unsafe { slice::from_raw_parts(start, size) };
        memory[part.unwrap_or(0..size)].to_vec()
    }

    pub fn probe(&self, pcs: &[u64]) {
        // SAFETY: the pointer and the length are those of a slice.
        unsafe { (self.probe_instructions)(pcs.as_ptr(), pcs.len()) }
    }

    pub fn probe_function_starts(&self, offsets: &[u64]) {
        // SAFETY: the pointer and the length are those of a slice.
        unsafe { (self.probe_functions)(offsets.as_ptr(), offsets.len()) }
    }

    /// Returns false if the network card cannot take the frame now.
    pub fn give_frame(self, frame: &[u8]) -> bool {
        // SAFETY: QEMU reads the frame during the call only.
        unsafe { (self.receive_frame)(frame.as_ptr(), frame.len()) }
    }
}

/// Calls the table's `save` or `restore`.
pub fn with_path(call: unsafe extern "C" fn(*const c_char) -> bool, path: &Path) -> io::Result<()> {
    let text = CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: the path ends in NUL, and is read during the call only.
    match unsafe { call(text.as_ptr()) } {
        true => Ok(()),
        false => Err(io::Error::other(format!(
            "QEMU failed on {}",
            path.display()
        ))),
    }
}
