//! The frames of a Perl that was built with threads, as distributions build it. The offsets are those
//! of 5.36 to 5.40.

use linger_records::Language;

use super::{FrameNumber, MAX_FRAMES, MAX_LINKS, Reader, ScriptFrames, frame};
use crate::{Task, VirtAddr};

// A *statement* is a `COP`, and a *stack* a `PERL_SI`, which has an array of contexts.
const CURRENT_OPERATION: u64 = 8;
const CURRENT_STATEMENT: u64 = 208;
const CURRENT_STACK: u64 = 224;
const STATEMENT_LINE: u64 = 36;
const STATEMENT_FILE: u64 = 48;
// An *operation* is an `OP`. A statement is one too, and comes before its siblings that do its work.
const OPERATION_SIBLING_OR_PARENT: u64 = 8;
/// An operation that was optimised away has type 0, and its former type here.
const OPERATION_FORMER_TYPE: u64 = 24;
const OPERATION_BITS: u64 = 32;
const OPERATION_FIRST_CHILD: u64 = 40;
const TYPE: u32 = 0x1ff;
const HAS_SIBLING: u32 = 1 << 14;
const MAX_OPERATIONS: usize = 1 << 16;
const STACK_CONTEXTS: u64 = 8;
const STACK_PREVIOUS: u64 = 16;
const STACK_TOP: u64 = 32;
const CONTEXT_SIZE: u64 = 104;
const CONTEXT_CALLER: u64 = 16;
const CONTEXT_SUB: u64 = 72;
const IS_SUB: u64 = 9;
const IS_EVAL: u64 = 11;
// These are in the bodies of a sub and of a glob.
const SUB_GLOB: u64 = 56;
const SUB_FLAGS: u64 = 92;
const HAS_NAME_INSTEAD_OF_GLOB: u32 = 0x8000;
const GLOB_NAME: u64 = 32;

fn name_of_sub(reader: &Reader, sub: VirtAddr) -> Option<String> {
    let body = reader.pointer(sub)?;
    let mut name = reader.pointer(body + SUB_GLOB)?;
    if reader.u32(body + SUB_FLAGS)? & HAS_NAME_INSTEAD_OF_GLOB == 0 {
        name = reader.pointer(reader.pointer(name)? + GLOB_NAME)?;
    }
    reader.utf8(name + 8, reader.u32(name + 4)?.into())
}

fn place(reader: &Reader, statement: VirtAddr) -> Option<(String, u32)> {
    // The compiler has one statement of its own, whose line keeps changing.
    let line = reader.link(statement + STATEMENT_LINE)?.0 as u32;
    Some((
        reader.c_string(reader.link(statement + STATEMENT_FILE)?)?,
        line,
    ))
}

/// Finds the statement that an operation belongs to. It is not always the current one: Perl optimises away
/// that of an `elsif` or of a block's only line, and does not go back to a loop's for its condition.
fn statement_of(reader: &Reader, mut operation: VirtAddr, current: VirtAddr) -> Option<VirtAddr> {
    let type_of = |it: VirtAddr| match reader.u32(it + OPERATION_BITS)? & TYPE {
        0 => reader.u32(it + OPERATION_FORMER_TYPE),
        own => Some(own),
    };
    let statement_type = type_of(current).filter(|&it| it != 0)?;
    let mut budget = MAX_OPERATIONS;
    let mut next = |it: VirtAddr| {
        budget = budget.checked_sub(1)?;
        reader.pointer(it + OPERATION_SIBLING_OR_PARENT)
    };
    loop {
        let mut last = operation;
        while reader.u32(last + OPERATION_BITS)? & HAS_SIBLING != 0 {
            last = next(last)?;
        }
        let parent = next(last)?;
        let (mut sibling, mut found) = (reader.pointer(parent + OPERATION_FIRST_CHILD)?, None);
        while sibling != operation {
            found = (type_of(sibling)? == statement_type)
                .then_some(sibling)
                .or(found);
            sibling = next(sibling)?;
        }
        if found.is_some() {
            return found;
        }
        operation = parent;
    }
}

/// Only the main thread is read, since each other thread has an interpreter of its own.
pub(super) fn walk(
    root: VirtAddr,
    task: Task,
    reader: &Reader,
    frames: &mut ScriptFrames,
    found: &mut Vec<FrameNumber>,
) -> Option<()> {
    let interpreter = reader.pointer(root).filter(|_| task.tid == task.pid)?;
    let statement = reader.link(interpreter + CURRENT_STATEMENT)?;
    let mut here = place(reader, statement)?;
    let operation = reader.link(interpreter + CURRENT_OPERATION)?;
    // The search is slow in a long block. The line in the key tells apart code that reuses an address.
    let key = (task.pid, [operation.0, statement.0, here.1.into()]);
    here.1 = frames.line_once(key, || {
        let own = statement_of(reader, operation, statement);
        own.and_then(|it| reader.u32(it + STATEMENT_LINE))
            .filter(|&it| it > 0)
            .unwrap_or(here.1)
    });
    let mut stack = reader.link(interpreter + CURRENT_STACK)?;
    let mut budget = MAX_LINKS;
    while stack.0 != 0 {
        let contexts = reader.link(stack + STACK_CONTEXTS)?;
        let count = (reader.link(stack + STACK_TOP)?.0 as u32).wrapping_add(1);
        budget = budget.checked_sub(1)?;
        for context in (0..count)
            .rev()
            .map(|index| contexts + u64::from(index) * CONTEXT_SIZE)
        {
            budget = budget.checked_sub(1).filter(|_| found.len() < MAX_FRAMES)?;
            let kind = reader.link(context)?.0 & 15;
            if kind != IS_SUB && kind != IS_EVAL {
                continue;
            }
            let caller = place(reader, reader.link(context + CONTEXT_CALLER)?)?;
            let function = match kind {
                IS_SUB => name_of_sub(reader, reader.link(context + CONTEXT_SUB)?)?,
                // An `eval` block is part of its function, unlike a string or a required file.
                _ if caller.0 == here.0 => continue,
                _ => "(eval)".to_owned(),
            };
            found.push(frames.add(frame(Language::Perl, function, Some(here)))?);
            here = caller;
        }
        stack = reader.link(stack + STACK_PREVIOUS)?;
    }
    // There is no line before the script starts, or after it ends.
    (here.1 > 0).then_some(())?;
    found.push(frames.add(frame(Language::Perl, "(main)".to_owned(), Some(here)))?);
    Some(())
}
