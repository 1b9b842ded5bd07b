//! Recognises the allocators, interpreters and virtual machines in a program or library, by its symbols.

use std::cell::OnceCell;

use object::{Object, ObjectSection, ObjectSymbol};
use rustc_hash::FxHashMap;

use super::go_functions::go_functions;
use super::objects::{Elf, Program};
use crate::allocators::pools::{Allocators, PoolEvent, allocators_in};
use crate::scripts::Interpreter;
use crate::scripts::v8::V8;

/// Node calls `FreeEnvironment` once a script and its `exit` handlers have run.
const NODE_SHUTDOWN: &str = "_ZN4node15FreeEnvironmentEPNS_11EnvironmentE";

/// Each of these is worked out when it is first needed.
#[derive(Default)]
pub struct Runtimes {
    symbols: OnceCell<FxHashMap<Box<str>, u64>>,
    allocators: OnceCell<(Allocators, Vec<(u64, PoolEvent)>)>,
    interpreter: OnceCell<Option<Interpreter>>,
    v8: OnceCell<Option<V8>>,
}

impl Program {
    /// The address of a function or a variable that the file defines.
    pub fn symbol(&self, name: &str) -> Option<u64> {
        let list = || {
            let mut all = FxHashMap::default();
            for elf in Elf::parse(&self.bytes[..]).iter() {
                let defined =
                    (elf.symbols().chain(elf.dynamic_symbols())).filter(|it| !it.is_undefined());
                let named = defined
                    .filter_map(|it| Some((it.name().ok()?.split('@').next()?, it.address())));
                all.extend(
                    named
                        .chain(go_functions(elf))
                        .map(|(name, address)| (name.into(), address)),
                );
            }
            all
        };
        self.runtimes.symbols.get_or_init(list).get(name).copied()
    }

    /// The file's bytes from an address on.
    pub fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        self.bytes.get(self.file_offset_of(address)? as usize..)
    }

    /// The address and the contents of the section that has the code.
    pub fn text(&self) -> Option<(u64, &[u8])> {
        let elf = Elf::parse(&self.bytes[..]).ok()?;
        let text = elf.section_by_name(".text")?;
        Some((text.address(), text.data().ok()?))
    }

    pub(super) fn allocators(&self) -> &(Allocators, Vec<(u64, PoolEvent)>) {
        self.runtimes.allocators.get_or_init(|| allocators_in(self))
    }

    pub(super) fn interpreter(&self) -> Option<Interpreter> {
        *self
            .runtimes
            .interpreter
            .get_or_init(|| Interpreter::of(self))
    }

    pub(super) fn v8(&self) -> Option<V8> {
        *self.runtimes.v8.get_or_init(|| V8::of(self))
    }

    /// The function at which an interpreter's script has ended.
    pub(super) fn script_end(&self) -> Option<u64> {
        (self.interpreter().map(|it| it.shutdown)).or_else(|| self.symbol(NODE_SHUTDOWN))
    }
}
