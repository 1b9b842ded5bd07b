//! Reads the table of functions that Go's runtime needs, and that even a stripped program keeps.
//!
//! The layout is that of `pcHeader` in Go's `runtime/symtab.go`, since Go 1.18.

use object::{Object, ObjectSection};

use super::objects::Elf;
use crate::bytes::Bytes;

const MAGIC_NUMBERS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];
const COUNT_AT: usize = 8;
const TEXT_AT: usize = 24;
const NAMES_AT: usize = 32;
const FUNCTIONS_AT: usize = 64;
/// Since Go 1.26, only `moduledata.text` says where the code starts.
const TEXT_IN_MODULE_AT: usize = 176;
const LONGEST_NAME: usize = 1024;

fn section<'a>(elf: &Elf<'a>, name: &str) -> Option<&'a [u8]> {
    elf.section_by_name(name)?.data().ok()
}

fn table<'a>(elf: &Elf<'a>) -> Option<&'a [u8]> {
    section(elf, ".gopclntab").or_else(|| section(elf, ".data.rel.ro.gopclntab"))
}

pub fn is_go(elf: &Elf) -> bool {
    table(elf).is_some()
}

/// Lists the name and address of each Go function, if the file has no symbol table to do so.
pub fn go_functions<'a>(elf: &Elf<'a>) -> Vec<(&'a str, u64)> {
    let read = || {
        let table = table(elf).filter(|_| elf.symbol_table().is_none())?;
        MAGIC_NUMBERS.contains(&table.u32_at(0)?).then_some(())?;
        let text = match table.u64_at(TEXT_AT)? {
            0 => section(elf, ".go.module")?.u64_at(TEXT_IN_MODULE_AT)?,
            text => text,
        };
        let names = table.get(table.u64_at(NAMES_AT)? as usize..)?;
        let functions = table.get(table.u64_at(FUNCTIONS_AT)? as usize..)?;
        let count = table.u64_at(COUNT_AT)? as usize;
        let each = functions.chunks_exact(8).take(count).filter_map(|entry| {
            let name_at = functions.u32_at(entry.u32_at(4)? as usize + 4)?;
            let name = names.get(name_at as usize..)?;
            let name = str::from_utf8(name[..name.len().min(LONGEST_NAME)].until_nul()).ok()?;
            Some((name, text.wrapping_add(entry.u32_at(0)?.into())))
        });
        Some(each.collect())
    };
    read().unwrap_or_default()
}
