//! Makes an ELF file from which gdb learns a kernel's names, and how to unwind its stacks.
//!
//! A stripped kernel has no symbol table, and no kernel has DWARF for its assembly code. But kallsyms
//! gives the names, and ORC gives rules that are translated here into a `.debug_frame` section.

use std::ops::Range;

use linger_emulator::conversation::Registers;
use linger_introspection::{FrameEnd, FrameRule, FrameTop, KernelCode, SavedBp};

use crate::elf::{self, FIRST_SECTION, Section, Writer};

/// The registers, in DWARF's order for x86-64.
const DWARF_NAMES: [&str; 17] = [
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15", "rip",
];
const RBP: u8 = 6;
const RSP: u8 = 7;
const RIP: u8 = 16;

const DW_CFA_ADVANCE_LOC4: u8 = 0x04;
const DW_CFA_UNDEFINED: u8 = 0x07;
const DW_CFA_SAME_VALUE: u8 = 0x08;
const DW_CFA_DEF_CFA_EXPRESSION: u8 = 0x0f;
const DW_CFA_EXPRESSION: u8 = 0x10;
const DW_CFA_OFFSET_EXTENDED_SF: u8 = 0x11;
const DW_CFA_DEF_CFA_SF: u8 = 0x12;
const DW_OP_DEREF: u8 = 0x06;
const DW_OP_CONSTS: u8 = 0x11;
const DW_OP_PLUS: u8 = 0x22;
const DW_OP_BREG0: u8 = 0x70;

/// gdb runs through an entry from its start, so entries are kept short.
const RULES_IN_ENTRY: usize = 32;

pub fn symbol_file(code: &KernelCode) -> Vec<u8> {
    let (frames, (symbols, names)) = (debug_frame(code), symbol_table(code));
    // If another file has the symbols, this one must not claim the addresses.
    let text = match code.symbols.is_empty() {
        true => 0..1,
        false => code.text.clone(),
    };
    let memory = |name, flag, extent: Range<u64>| Section {
        name,
        kind: Section::NO_BITS,
        flags: Section::IS_LOADED | flag,
        address: extent.start,
        size: extent.end.saturating_sub(extent.start),
        ..Section::default()
    };
    let stored = |name, kind, contents| Section {
        name,
        kind,
        contents,
        ..Section::default()
    };
    elf::file_of(&[
        memory(".text", Section::IS_CODE, text),
        memory(".data", Section::IS_WRITABLE, data(code)),
        stored(".strtab", Section::STRINGS, &names),
        Section {
            link: u32::from(FIRST_SECTION) + 2,
            info: 1,
            entry_size: 24,
            ..stored(".symtab", Section::SYMBOLS, &symbols)
        },
        stored(".debug_frame", Section::DATA, &frames),
    ])
}

/// The addresses of the symbols that follow the code.
fn data(code: &KernelCode) -> Range<u64> {
    let later = || (code.symbols.iter().map(|it| &it.1)).filter(|it| it.start >= code.text.end);
    let (start, end) = (
        later().map(|it| it.start).min(),
        later().map(|it| it.end).max(),
    );
    start.unwrap_or(0)..end.unwrap_or(0)
}

fn symbol_table(code: &KernelCode) -> (Vec<u8>, Vec<u8>) {
    const GLOBAL_FUNCTION: u8 = 0x12;
    const GLOBAL_OBJECT: u8 = 0x11;
    let (mut symbols, mut names) = (Writer::default(), vec![0]);
    symbols.put(&[0; 24]);
    for (name, extent) in &code.symbols {
        let (kind, section) = match code.text.contains(&extent.start) {
            true => (GLOBAL_FUNCTION, FIRST_SECTION),
            false => (GLOBAL_OBJECT, FIRST_SECTION + 1),
        };
        symbols.u32(names.len() as u32).put(&[kind, 0]).u16(section);
        symbols.word(extent.start).word(extent.end - extent.start);
        names.extend(name.bytes().chain([0]));
    }
    (symbols.bytes, names)
}

fn debug_frame(code: &KernelCode) -> Vec<u8> {
    let mut section = Writer::default();
    // With `S`, gdb knows that the caller was interrupted, and may be on another stack.
    let [of_calls, of_interruptions] = [&b"\0"[..], b"S\0"].map(|augmentation| {
        let (offset, mut common) = (section.bytes.len() as u32, Writer::default());
        common
            .u32(u32::MAX)
            .put(&[1])
            .put(augmentation)
            .put(&[1, 1, RIP]);
        add_entry(&mut section, common);
        offset
    });
    let rules = &code.frame_rules;
    let ends = rules.iter().skip(1).map(|it| it.0);
    let spans = rules
        .iter()
        .zip(ends)
        .map(|(&(start, rule), end)| (start..end, rule));
    let spans = Vec::from_iter(spans.filter(|(span, _)| !span.is_empty()));
    let is_call = |rule: Option<FrameRule>| rule.is_none_or(|it| it.end == FrameEnd::Call);
    let is_short = |span: &Range<u64>| u32::try_from(span.end - span.start).is_ok();
    let runs = spans
        .chunk_by(|a, b| is_call(a.1) && is_call(b.1) && is_short(&a.0) && a.0.end == b.0.start);
    for run in runs.flat_map(|it| it.chunks(RULES_IN_ENTRY)) {
        let (start, end, mut entry) = (run[0].0.start, run[run.len() - 1].0.end, Writer::default());
        entry.u32(if is_call(run[0].1) {
            of_calls
        } else {
            of_interruptions
        });
        entry.word(start).word(end - start);
        for (span, rule) in run {
            add_rule(&mut entry, *rule);
            entry
                .put(&[DW_CFA_ADVANCE_LOC4])
                .u32((span.end - span.start) as u32);
        }
        add_entry(&mut section, entry);
    }
    section.bytes
}

fn add_entry(section: &mut Writer, mut entry: Writer) {
    entry.align(4);
    section.u32(entry.bytes.len() as u32).put(&entry.bytes);
}

fn add_rule(entry: &mut Writer, rule: Option<FrameRule>) {
    let Some(rule) = rule else {
        entry.put(&[DW_CFA_DEF_CFA_SF, RSP, 8, DW_CFA_UNDEFINED, RIP]);
        return;
    };
    let expression = |operations: &[&[u8]]| {
        let bytes = operations.concat();
        [&[bytes.len() as u8][..], &bytes].concat()
    };
    match rule.top {
        FrameTop::Register(number, offset) => entry
            .put(&[DW_CFA_DEF_CFA_SF, number as u8])
            .put(&leb128(offset)),
        FrameTop::ThroughSp(offset) => {
            let load = [DW_OP_BREG0 + RSP, 0, DW_OP_DEREF, DW_OP_CONSTS];
            let sum = expression(&[&load, &leb128(offset), &[DW_OP_PLUS]]);
            entry.put(&[DW_CFA_DEF_CFA_EXPRESSION]).put(&sum)
        }
        FrameTop::ThroughBp(offset) => {
            let load = expression(&[&[DW_OP_BREG0 + RBP], &leb128(offset), &[DW_OP_DEREF]]);
            entry.put(&[DW_CFA_DEF_CFA_EXPRESSION]).put(&load)
        }
    };
    match rule.saved_bp {
        SavedBp::Unchanged => drop(entry.put(&[DW_CFA_SAME_VALUE, RBP])),
        SavedBp::AtTop(offset) => save_at_top(entry, RBP, offset),
        SavedBp::AtBp(offset) => {
            let address = expression(&[&[DW_OP_BREG0 + RBP], &leb128(offset)]);
            entry.put(&[DW_CFA_EXPRESSION, RBP]).put(&address);
        }
    }
    let saved = match rule.end {
        FrameEnd::Call => return save_at_top(entry, RIP, -8),
        FrameEnd::Registers => &Registers::GENERAL[..],
        FrameEnd::ReturnFrame => &["rip", "cs", "eflags", "rsp"],
    };
    for (offset, name) in (0..).step_by(8).zip(saved) {
        if let Some(number) = DWARF_NAMES.iter().position(|it| it == name) {
            save_at_top(entry, number as u8, offset);
        }
    }
}

fn save_at_top(entry: &mut Writer, register: u8, offset: i64) {
    entry
        .put(&[DW_CFA_OFFSET_EXTENDED_SF, register])
        .put(&leb128(offset));
}

fn leb128(mut value: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while !(-64..64).contains(&value) {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8 & 0x7f);
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signed_numbers_are_encoded_as_dwarf_does() {
        assert_eq!([2, -2].map(leb128), [[2], [0x7e]]);
        assert_eq!(
            [127, -127, -128].map(leb128),
            [[0xff, 0], [0x81, 0x7f], [0x80, 0x7f]]
        );
    }
}
