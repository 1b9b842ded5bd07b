//! The frames of a PHP 8 that was built without thread safety, as distributions build it.

use linger_records::{Frame, Language};

use super::{FrameNumber, MAX_FRAMES, MAX_LINKS, Reader, ScriptFrames, frame};
use crate::VirtAddr;
use crate::bytes::Bytes;

/// Among the executor's globals, the current frame follows `vm_stack_page_size`, which is this number
/// or, in a fiber, the other.
const STACK_PAGE_SIZES: [u64; 2] = [256 << 10, 16 << 10];
const GLOBALS_SEARCHED: usize = 640;
// A frame starts with a pointer to its instruction.
const FRAME_FUNCTION: u64 = 24;
const FRAME_PREVIOUS: u64 = 48;
const INSTRUCTION_BYTES: u64 = 32;
const INSTRUCTION_LINE: u64 = 24;
// A function starts with its type.
const IS_INTERNAL: u8 = 1;
const FUNCTION_NAME: u64 = 8;
const FUNCTION_CLASS: u64 = 16;
/// Where the versions have a function's file, which its first and last lines follow.
const FUNCTION_FILES: [u64; 4] = [168, 144, 152, 160];
const CLASS_NAME: u64 = 8;
const IS_STRING: u8 = 6;

/// Reads the `zend_string` that the word at `address` points to.
fn string(reader: &Reader, address: VirtAddr) -> Option<String> {
    let string = reader.pointer(address)?;
    (reader.u8(string + 4)? & 15 == IS_STRING).then_some(())?;
    reader.utf8(string + 24, reader.pointer(string + 16)?.0)
}

fn describe(
    reader: &Reader,
    (at, function): (VirtAddr, VirtAddr),
    registers: &[[u64; 2]],
) -> Option<Frame> {
    let class = reader.pointer(function + FUNCTION_CLASS)?;
    let name = match (
        string(reader, class + CLASS_NAME),
        string(reader, function + FUNCTION_NAME),
    ) {
        (Some(class), Some(name)) => Some(format!("{class}::{name}")),
        (_, name) => name,
    };
    if reader.u8(function)? == IS_INTERNAL {
        return Some(frame(Language::Php, name?, None));
    }
    let (file, lines) = FUNCTION_FILES.into_iter().find_map(|offset| {
        let [first, last] = [8, 12].map(|it| reader.u32(function + offset + it));
        (first? <= last?).then_some((string(reader, function + offset)?, first?..=last?))
    })?;
    // PHP keeps its frame in r14 and its instruction in r15. An instruction that cannot fail, such as
    // a concatenation of strings, does not save r15 to the frame.
    let saved = reader.link(at)?;
    let line_at = |instruction: VirtAddr| reader.u32(instruction + INSTRUCTION_LINE);
    let is_instruction = |&it: &VirtAddr| {
        it.0.abs_diff(saved.0).is_multiple_of(INSTRUCTION_BYTES)
            && line_at(it).is_some_and(|it| lines.contains(&it))
    };
    let candidates = registers.iter().filter(|it| it[0] == at.0);
    let current = candidates
        .map(|it| VirtAddr(it[1]))
        .find(is_instruction)
        .unwrap_or(saved);
    reader
        .has_used_register
        .set(reader.has_used_register.get() || current != saved);
    let line = line_at(current).unwrap_or(*lines.start());
    Some(frame(
        Language::Php,
        name.unwrap_or_else(|| "{main}".to_owned()),
        Some((file, line)),
    ))
}

pub(super) fn walk(
    globals: VirtAddr,
    registers: &[[u64; 2]],
    reader: &Reader,
    frames: &mut ScriptFrames,
    found: &mut Vec<FrameNumber>,
) -> Option<()> {
    let bytes: [u8; GLOBALS_SEARCHED] = reader.array(globals)?;
    let is_page_size = |&at: &usize| {
        bytes
            .u64_at(at)
            .is_some_and(|it| STACK_PAGE_SIZES.contains(&it))
    };
    let page_size = (0..GLOBALS_SEARCHED).step_by(8).find(is_page_size)?;
    let mut at = reader.link(globals + page_size as u64 + 8)?;
    for _ in 0..MAX_LINKS {
        (at.0 != 0 && found.len() < MAX_FRAMES).then_some(())?;
        // The engine also has frames of its own, with no function or no name.
        let function = reader.link(at + FRAME_FUNCTION)?;
        found.extend(describe(reader, (at, function), registers).and_then(|it| frames.add(it)));
        at = reader.link(at + FRAME_PREVIOUS)?;
    }
    None
}
