//! Finds a program's functions by name.

use std::collections::BTreeSet;

use gimli::{AttributeValue, Reader};
use object::elf::STT_FUNC;
use object::{Object, ObjectSymbol};

use super::elf_symbols::has_type;
use super::go_functions::{go_functions, is_go};
use super::namer::{demangle, dwarf};
use super::objects::{CodeAddress, Elf, ObjectId, Program};

/// The entry point of a function.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub address: CodeAddress,
    pub file_offset: Option<u64>,
    /// Whether the function is written in Go, whose stack can move during a call.
    pub is_go: bool,
    /// Whether this is a copy of the function from which the compiler may have removed arguments.
    pub is_specialised: bool,
}

/// Removes the argument types from a demangled C++ name.
fn without_arguments(name: &str) -> &str {
    let arguments = name.find('(').filter(|&at| !name[..at].ends_with('.'));
    &name[..arguments.unwrap_or(name.len())]
}

struct Candidate {
    /// The demangled name.
    name: String,
    address: u64,
    is_specialised: bool,
}

impl Candidate {
    fn new(symbol: &str, address: u64) -> Self {
        Self {
            name: demangle(symbol),
            address,
            is_specialised: symbol.contains(".isra.") || symbol.contains(".constprop."),
        }
    }
}

/// Lists the functions that `name` might refer to.
fn candidates(elf: &Elf, name: &str) -> Vec<Candidate> {
    let last_word = without_arguments(name)
        .rsplit([':', '.'])
        .next()
        .unwrap_or(name);
    let symbols = elf.symbols().chain(elf.dynamic_symbols());
    let functions = symbols.filter(|it| has_type(it, STT_FUNC) && !it.is_undefined());
    let named = functions.filter_map(|symbol| {
        let raw = symbol.name().ok()?.split('@').next()?;
        // The compiler split these parts off a function, and they are not its entry point.
        let is_piece = raw.contains(".cold") || raw.contains(".part.");
        (raw.contains(last_word) && !is_piece).then(|| Candidate::new(raw, symbol.address()))
    });
    let in_go = go_functions(elf).into_iter();
    let in_go = in_go.filter(|(function, _)| function.contains(last_word));
    (named.chain(in_go.map(|(function, address)| Candidate::new(function, address)))).collect()
}

fn is_named(function: &str, name: &str) -> bool {
    function == name || without_arguments(function) == name
}

fn ends_in(function: &str, name: &str) -> bool {
    let start = without_arguments(function).strip_suffix(name);
    start.is_some_and(|start| start.ends_with([':', '.']))
}

/// Whether `name` is the function's full name, or the end of it.
pub(super) fn may_mean(function: &str, name: &str) -> bool {
    is_named(function, name) || ends_in(function, name)
}

pub(super) fn entries(program: &Program, object: ObjectId, name: &str) -> Vec<Entry> {
    let files = [Some(&program.bytes), program.debug_bytes.as_ref()].into_iter();
    let files = files.filter_map(|bytes| Elf::parse(&bytes?[..]).ok());
    let entries = files.flat_map(|elf| {
        // A Go program may hold C functions too, whose names have no package.
        let is_go = is_go(&elf) && name.contains('.');
        let found = candidates(&elf, name).into_iter();
        (found.filter(|it| is_named(&it.name, name))).map(move |it| Entry {
            address: CodeAddress {
                object,
                offset: it.address,
            },
            file_offset: program.file_offset_of(it.address),
            is_specialised: it.is_specialised,
            is_go,
        })
    });
    entries.collect()
}

/// Expands `name` to the full name of a function in the first of `files` that has one. `files` are
/// a program and then its libraries.
///
/// The error is a message for the user. It says that the function is missing, ambiguous or inlined.
pub fn resolve_function(files: &[&[u8]], name: &str) -> Result<String, String> {
    find_function(files, name)?.ok_or_else(|| {
        format!(
            "the program has no function `{name}`: check the spelling, and that the function is \
             not inlined and the program is not stripped. A library that only dlopen loads is not \
             searched, so link the program with it"
        )
    })
}

/// Like [`resolve_function`], but a missing function is `None`, since a library that only the guest
/// has may hold it.
pub fn find_function(files: &[&[u8]], name: &str) -> Result<Option<String>, String> {
    let files = Vec::from_iter(files.iter().filter_map(|&bytes| Elf::parse(bytes).ok()));
    let inlined = || {
        format!(
            "`{name}` is inlined, so linger cannot see all of its returns; mark it \
             `__attribute__((noipa))` (`noinline` for Clang), `#[inline(never)]` or `//go:noinline`"
        )
    };
    for elf in &files {
        let found = Vec::from_iter(candidates(elf, name).into_iter().map(|it| it.name));
        let longer = found.iter().filter(|it| ends_in(it, name));
        let longer = BTreeSet::from_iter(longer.map(|it| without_arguments(it)));
        let full = match Vec::from_iter(longer)[..] {
            _ if found.iter().any(|it| is_named(it, name)) => name,
            [] => continue,
            [only] => only,
            ref several => {
                let names = several.join("`, `");
                return Err(format!(
                    "`{name}` could be `{names}`; give the full name of one of them"
                ));
            }
        };
        return match is_inlined(elf, |function| is_named(function, full)) {
            true => Err(inlined()),
            false => Ok(Some(full.to_owned())),
        };
    }
    // A header may wrap a library's function in an inline one of the same name.
    let is_imported = |elf: &Elf| elf.dynamic_symbols().any(|it| it.name() == Ok(name));
    let is_lost = |elf: &Elf| !is_imported(elf) && is_inlined(elf, |it| may_mean(it, name));
    match files.first().is_some_and(is_lost) {
        true => Err(inlined()),
        false => Ok(None),
    }
}

/// Whether a matching function is inlined anywhere. Without DWARF this cannot be detected, and the
/// answer is false.
fn is_inlined(elf: &Elf, is_it: impl Fn(&str) -> bool) -> bool {
    let Some(dwarf) = dwarf(elf) else {
        return false;
    };
    let mut headers = dwarf.units();
    while let Ok(Some(header)) = headers.next() {
        let Ok(unit) = dwarf.unit(header) else {
            continue;
        };
        let mut entries = unit.entries();
        while let Ok(Some(entry)) = entries.next_dfs() {
            let Some(AttributeValue::Inline(
                gimli::DW_INL_inlined | gimli::DW_INL_declared_inlined,
            )) = entry.attr_value(gimli::DW_AT_inline)
            else {
                continue;
            };
            // A method's name is in its declaration inside the class.
            let declaration = match entry.attr_value(gimli::DW_AT_specification) {
                Some(AttributeValue::UnitRef(offset)) => unit.entry(offset).ok(),
                _ => None,
            };
            let named = declaration.as_ref().unwrap_or(entry);
            let name = (named.attr_value(gimli::DW_AT_linkage_name))
                .or_else(|| named.attr_value(gimli::DW_AT_name))
                .and_then(|name| dwarf.attr_string(&unit, name).ok());
            if name.is_some_and(|it| it.to_string_lossy().is_ok_and(|it| is_it(&demangle(&it)))) {
                return true;
            }
        }
    }
    false
}
