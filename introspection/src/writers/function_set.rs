//! Finds many functions at once, with one pass over each file's symbols.

use object::elf::STT_FUNC;
use object::{Object, ObjectSymbol};
use rustc_hash::FxHashMap;

use super::elf_symbols::has_type;
use super::go_functions::go_functions;
use super::namer::demangle;
use super::objects::{CodeAddress, Elf, ObjectId, Program};
use super::{Contexts, elf_symbols};
use crate::{Disk, OpenFile, PhysicalMemory};

/// Rust's crates put these and a version before the C functions that they bundle.
const VERSIONED_PREFIXES: [&str; 3] = ["aws_lc_fips_", "aws_lc_", "ring_core_"];

/// Where one function of a set starts in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FoundFunction {
    /// The function's place among the names from which the set was made.
    pub index: usize,
    pub address: CodeAddress,
    pub file_offset: u64,
}

/// Finds the instructions to watch in each file, and remembers them.
pub trait FunctionFinder {
    fn find_in(
        &mut self,
        contexts: &mut Contexts,
        storage: (&dyn PhysicalMemory, &dyn Disk),
        file: OpenFile,
    ) -> &[FoundFunction];
}

/// The names of functions whose arguments are to be read.
///
/// A copy that the compiler has specialised, such as `f.constprop.0`, may take other arguments, and
/// so does not match. A generic function is named `f[...]` for Go, and without its types for Rust.
pub struct FunctionSet {
    indices: FxHashMap<&'static str, usize>,
    /// The crates of the Rust functions. Only a symbol that mentions one is demangled.
    crates: Vec<&'static str>,
    found: FxHashMap<ObjectId, Vec<FoundFunction>>,
}

impl FunctionSet {
    pub fn new(names: impl Iterator<Item = &'static str>) -> Self {
        let indices = FxHashMap::from_iter(names.zip(0..));
        let crates = indices.keys().filter_map(|it| Some(it.split_once("::")?.0));
        let mut crates = Vec::from_iter(crates);
        crates.sort_unstable();
        crates.dedup();
        Self {
            indices,
            crates,
            found: FxHashMap::default(),
        }
    }

    fn search(&self, program: &Program, object: ObjectId) -> Vec<FoundFunction> {
        let mut found = Vec::new();
        let mut consider = |symbol: &str, offset: u64| {
            found.extend(self.index_of(symbol).and_then(|index| {
                Some(FoundFunction {
                    index,
                    address: CodeAddress { object, offset },
                    file_offset: program.file_offset_of(offset)?,
                })
            }));
        };
        let Ok(elf) = Elf::parse(&program.bytes[..]) else {
            return Vec::new();
        };
        let mini_debug = elf_symbols::mini_debug_file(&elf);
        let debug = program.debug_bytes.as_deref().or(mini_debug.as_deref());
        let debug = debug.and_then(|bytes| Elf::parse(bytes).ok());
        for file in [&elf].into_iter().chain(&debug) {
            for symbol in file.symbols().chain(file.dynamic_symbols()) {
                if has_type(&symbol, STT_FUNC)
                    && !symbol.is_undefined()
                    && let Ok(name) = symbol.name()
                {
                    consider(name, symbol.address());
                }
            }
        }
        let is_wanted = |name: &str| self.index_of(name).is_some();
        for (name, address) in elf_symbols::variants_of(program, &elf, is_wanted) {
            consider(&name, address);
        }
        for (name, address) in go_functions(&elf) {
            consider(name, address);
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    fn index_of(&self, symbol: &str) -> Option<usize> {
        let index = |name: &str| self.indices.get(name).copied();
        if symbol.starts_with("_Z") || symbol.starts_with("_R") {
            (self.crates.iter().any(|it| symbol.contains(it))).then_some(())?;
            return index(&without_rust_types(&demangle(symbol)));
        }
        let name = symbol.split('@').next()?;
        let name = name.strip_prefix("vendor/").unwrap_or(name);
        if name.ends_with(']') {
            // Only these instances have Go's hidden first argument, and the others call them.
            return index(&format!("{}[...]", name.split_once("[go.shape.")?.0));
        }
        let mut prefixes = VERSIONED_PREFIXES.iter();
        index(match prefixes.find_map(|it| name.strip_prefix(it)) {
            Some(rest) => rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '_'),
            None => name,
        })
    }
}

impl FunctionFinder for FunctionSet {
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
            self.found.insert(object, self.search(program, object));
        }
        &self.found[&object]
    }
}

/// Rust's newer mangling gives `<a::B>::f::<T>` where the older gives `a::B::f`.
fn without_rust_types(name: &str) -> String {
    let name = name.split("::<").next().unwrap_or(name);
    name.replace(['<', '>'], "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_matches_only_if_it_takes_the_functions_own_arguments() {
        let set = FunctionSet::new(["HMAC_Init", "x/hmac.New[...]", "mac::Key::new"].into_iter());
        for (symbol, index) in [
            ("HMAC_Init", Some(0)),
            ("HMAC_Init@@OPENSSL_3.0.0", Some(0)),
            ("aws_lc_0_30_0_HMAC_Init", Some(0)),
            ("HMAC_Init.constprop.0", None),
            ("HMAC_Init_ex", None),
            ("vendor/x/hmac.New[go.shape.*uint8]", Some(1)),
            ("x/hmac.New[hash.Hash]", None),
            ("x/hmac.New[go.shape.*uint8].func1", None),
            ("_ZN3mac3Key3new17h0123456789abcdefE", Some(2)),
            ("_RNvMCs1_3macNtCs1_3mac3Key3new", Some(2)),
            ("_ZN3mac3Key4drop17h0123456789abcdefE", None),
        ] {
            assert_eq!(set.index_of(symbol), index, "{symbol}");
        }
    }
}
