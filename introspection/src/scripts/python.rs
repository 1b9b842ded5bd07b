//! The frames of CPython 3.11 and later.

use linger_records::{Frame, Language};

use super::{FrameNumber, MAX_FRAMES, MAX_LINKS, Reader, ScriptFrames, frame};
use crate::{Task, VirtAddr};

/// A frame whose `owner` is this or more belongs to the interpreter itself.
const FIRST_HIDDEN_OWNER: u8 = 3;
const MAX_LINE_TABLE: u64 = 1 << 20;
// These offsets are the same in all versions.
const OBJECT_LENGTH: u64 = 16;
const BYTES_CONTENTS: u64 = 32;
const STRING_STATE: u64 = 32;

/// The offsets of members, each named after its struct.
struct Layout {
    runtime_interpreters: u64,
    interpreter_next: u64,
    interpreter_threads: u64,
    thread_next: u64,
    thread_id: u64,
    thread_frame: u64,
    frame_previous: u64,
    frame_code: u64,
    frame_instruction: u64,
    frame_owner: u64,
    code_file: u64,
    code_name: u64,
    code_lines: u64,
    code_first_line: u64,
    code_instructions: u64,
    string_contents: u64,
    /// Before 3.13, `thread_frame` points to a `_PyCFrame`, which has the frame at this offset.
    c_frame_current: Option<u64>,
}

impl Layout {
    fn of(version: u8, runtime: VirtAddr, reader: &Reader) -> Option<Self> {
        // Since 3.13 the runtime starts with its own offsets, and these numbers say where each of those is.
        let (mut numbers, c_frame_current) = match version {
            11 => (
                [
                    40, 0, 16, 8, 160, 56, 48, 32, 56, 69, 112, 128, 136, 72, 184, 48,
                ],
                Some(8),
            ),
            12 => (
                [
                    40, 0, 72, 8, 144, 56, 8, 0, 56, 70, 112, 128, 136, 68, 192, 40,
                ],
                Some(0),
            ),
            13 => (
                [
                    40, 64, 72, 168, 200, 184, 232, 240, 248, 264, 280, 296, 304, 312, 344, 560,
                ],
                None,
            ),
            14 => (
                [
                    40, 64, 72, 192, 224, 208, 256, 264, 272, 288, 320, 336, 344, 352, 384, 640,
                ],
                None,
            ),
            _ => return None,
        };
        if c_frame_current.is_none() {
            let is_free_threaded = reader.u8(runtime + 16)? != 0;
            (reader.array(runtime)? == *b"xdebugpy" && !is_free_threaded).then_some(())?;
            for number in &mut numbers {
                *number = reader.pointer(runtime + *number)?.0;
            }
        }
        #[rustfmt::skip]
        let [
            runtime_interpreters, interpreter_next, interpreter_threads, thread_next, thread_id, thread_frame,
            frame_previous, frame_code, frame_instruction, frame_owner,
            code_file, code_name, code_lines, code_first_line, code_instructions, string_contents,
        ] = numbers;
        #[rustfmt::skip]
        let layout = Self {
            runtime_interpreters, interpreter_next, interpreter_threads, thread_next, thread_id, thread_frame,
            frame_previous, frame_code, frame_instruction, frame_owner,
            code_file, code_name, code_lines, code_first_line, code_instructions, string_contents,
            c_frame_current,
        };
        Some(layout)
    }

    fn thread(&self, runtime: VirtAddr, task: Task, reader: &Reader) -> Option<VirtAddr> {
        let list = |first: VirtAddr, next: u64| {
            let links =
                std::iter::successors(reader.pointer(first), move |&it| reader.pointer(it + next));
            links.take_while(|it| it.0 != 0)
        };
        let interpreters =
            list(runtime + self.runtime_interpreters, self.interpreter_next).take(MAX_LINKS);
        let threads =
            interpreters.flat_map(|it| list(it + self.interpreter_threads, self.thread_next));
        let threads = Vec::from_iter(threads.take(MAX_LINKS));
        let own = threads
            .iter()
            .find(|&&it| reader.u32(it + self.thread_id) == Some(task.tid));
        // In a PID namespace the thread has another id. The main thread's state is the oldest.
        own.or(threads.last().filter(|_| task.tid == task.pid))
            .copied()
    }

    fn string(&self, reader: &Reader, string: VirtAddr) -> Option<String> {
        let (length, state) = (
            reader.pointer(string + OBJECT_LENGTH)?.0,
            reader.u8(string + STRING_STATE)?,
        );
        let (width, is_compact, is_ascii) = (state >> 2 & 7, state & 32 != 0, state & 64 != 0);
        let more = match (is_ascii, self.string_contents) {
            (true, _) => 0,
            (false, 48) => 24,
            (false, _) => 16,
        };
        (is_compact && matches!(width, 1 | 2 | 4)).then_some(())?;
        reader.characters(string + self.string_contents + more, length, width.into())
    }

    fn describe(&self, reader: &Reader, code: VirtAddr, instruction: VirtAddr) -> Option<Frame> {
        let text = |member| self.string(reader, reader.pointer(code + member)?);
        let table = reader.pointer(code + self.code_lines)?;
        let length = reader.pointer(table + OBJECT_LENGTH)?.0.min(MAX_LINE_TABLE);
        let index = instruction
            .0
            .saturating_sub((code + self.code_instructions).0)
            / 2;
        let lines_on = line_offset(&reader.bytes(table + BYTES_CONTENTS, length)?, index);
        let line = reader
            .u32(code + self.code_first_line)?
            .wrapping_add_signed(lines_on);
        Some(frame(
            Language::Python,
            text(self.code_name)?,
            Some((text(self.code_file)?, line)),
        ))
    }
}

/// How many lines after its function's first the instruction with this index is. The table's format is
/// described in CPython's `InternalDocs/code_objects.md`.
fn line_offset(table: &[u8], index: u64) -> i32 {
    let (mut offset, mut covered) = (0i32, 0);
    // Only an entry's first byte has its top bit set.
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        offset = offset.wrapping_add(match entry[0] >> 3 & 15 {
            kind @ 10..=12 => i32::from(kind) - 10,
            13 | 14 => {
                let count = entry[1..]
                    .iter()
                    .take(4)
                    .take_while(|&it| it & 64 != 0)
                    .count()
                    + 1;
                let digits = entry[1..].iter().take(count).rev();
                let number = digits.fold(0, |all, it| all << 6 | i32::from(it & 63));
                (number >> 1) * if number & 1 == 1 { -1 } else { 1 }
            }
            _ => 0,
        });
        covered += u64::from(entry[0] & 7) + 1;
        if covered > index {
            break;
        }
    }
    offset
}

pub(super) fn walk(
    (runtime, version): (VirtAddr, u8),
    task: Task,
    reader: &Reader,
    frames: &mut ScriptFrames,
    found: &mut Vec<FrameNumber>,
) -> Option<()> {
    let layout = Layout::of(version, runtime, reader)?;
    let mut at = reader.link(layout.thread(runtime, task, reader)? + layout.thread_frame)?;
    if let Some(current) = layout.c_frame_current {
        at = reader.link(at + current)?;
    }
    for _ in 0..MAX_LINKS {
        (at.0 != 0 && found.len() < MAX_FRAMES).then_some(())?;
        if reader.u8(at + layout.frame_owner)? < FIRST_HIDDEN_OWNER {
            // Since 3.14, the low bits of this reference are flags.
            let code = VirtAddr(reader.link(at + layout.frame_code)?.0 & !7);
            let instruction = reader.link(at + layout.frame_instruction)?;
            let key = [code, instruction, reader.pointer(code + layout.code_file)?].map(|it| it.0);
            found.push(frames.add_once((task.pid, key), || {
                layout.describe(reader, code, instruction)
            })?);
        }
        at = reader.link(at + layout.frame_previous)?;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_table_moves_forwards_and_backwards() {
        // One instruction on the first line, two a line on, one 100 lines on, and one 3 lines back.
        let table = [0x80, 0, 0xd9, 4, 9, 0xf0, 0x48, 3, 0, 1, 1, 0xe8, 7];
        assert_eq!(
            [0, 1, 2, 3, 4].map(|index| line_offset(&table, index)),
            [0, 1, 1, 101, 98]
        );
    }
}
