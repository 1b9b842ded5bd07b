//! Names the JavaScript function that a frame of V8 belongs to, whether it is interpreted or compiled.
//!
//! Node exports V8's offsets as constants for debuggers, whose names start with `v8dbg_`.

use linger_records::Language;

use super::{FrameNumber, Reader, ScriptFrames, frame};
use crate::VirtAddr;
use crate::bytes::Bytes;
use crate::writers::Program;

/// A frame has its context, or a number for its type, and then its function, below its frame pointer.
const FRAME_CONTEXT: u64 = 8;
const FRAME_FUNCTION: u64 = 16;
/// With this many variables, a scope has one table for their names, in place of a word for each.
const MANY_VARIABLES: u64 = 75;
/// A function's name is among this many words after its scope's variables.
const WORDS_SEARCHED: u64 = 6;
const MAX_STRING_PARTS: usize = 32;

#[derive(Clone, Copy)]
pub struct V8 {
    map_type: u64,
    function_shared: u64,
    shared_name: u64,
    shared_script: u64,
    script_name: u64,
    string_length: u64,
    string_contents: u64,
    scope_variable_count: u64,
    scope_variables: u64,
    shared_type: u64,
    scope_type: u64,
    first_other_than_string: u64,
}

impl V8 {
    pub fn of(program: &Program) -> Option<Self> {
        let constant = |name: &str| {
            let address = program.symbol(&format!("v8dbg_{name}"))?;
            program.bytes_at(address)?.u32_at(0).map(u64::from)
        };
        // A scope's words are counted from the one after its map.
        let word_of_scope = |name| Some(8 + 8 * constant(name)?);
        Some(Self {
            map_type: constant("class_Map__instance_type__uint16_t")?,
            function_shared: constant("class_JSFunction__shared__SharedFunctionInfo")?,
            shared_name: constant("class_SharedFunctionInfo__name_or_scope_info__Object")?,
            shared_script: constant("class_SharedFunctionInfo__script_or_debug_info__HeapObject")
                .or_else(|| constant("class_SharedFunctionInfo__script__HeapObject"))?,
            script_name: constant("class_Script__name__Object")?,
            string_length: constant("class_String__length__int32_t")?,
            string_contents: constant("class_SeqOneByteString__chars__char")?,
            scope_variable_count: word_of_scope("scopeinfo_idx_ncontextlocals")?,
            scope_variables: word_of_scope("scopeinfo_idx_first_vars")?,
            shared_type: constant("type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE")?,
            scope_type: constant("type_ScopeInfo__SCOPE_INFO_TYPE")?,
            first_other_than_string: constant("FirstNonstringType")?,
        })
    }

    /// Gives the object that the word at `address` refers to, and its type.
    fn object(&self, reader: &Reader, address: VirtAddr) -> Option<(VirtAddr, u64)> {
        // An even word is a small number.
        let follow = |address| {
            reader
                .pointer(address)
                .filter(|it| it.0 & 1 == 1)
                .map(|it| it - 1)
        };
        let object = follow(address)?;
        Some((object, reader.u16(follow(object)? + self.map_type)?.into()))
    }

    /// Reads a string that is not empty.
    fn string(&self, reader: &Reader, address: VirtAddr) -> Option<String> {
        const REPRESENTATION: u64 = 7;
        const OWN_CHARACTERS: u64 = 0;
        const TWO_PARTS: u64 = 1;
        const FORWARDED: u64 = 5;
        const ONE_BYTE: u64 = 8;
        let (mut text, mut pending) = (String::new(), vec![address]);
        for _ in 0..MAX_STRING_PARTS {
            let Some(address) = pending.pop() else {
                return (!text.is_empty()).then_some(text);
            };
            let (string, kind) = self
                .object(reader, address)
                .filter(|it| it.1 < self.first_other_than_string)?;
            let contents = string + self.string_contents;
            match kind & REPRESENTATION {
                OWN_CHARACTERS => {
                    let width = if kind & ONE_BYTE == 0 { 2 } else { 1 };
                    text += &reader.characters(
                        contents,
                        reader.u32(string + self.string_length)?.into(),
                        width,
                    )?;
                }
                TWO_PARTS => pending.extend([contents + 8, contents]),
                FORWARDED => pending.push(contents),
                _ => return None,
            }
        }
        None
    }

    fn name(&self, reader: &Reader, shared: VirtAddr) -> Option<String> {
        let (scope, kind) = self.object(reader, shared + self.shared_name)?;
        if kind != self.scope_type {
            return self.string(reader, shared + self.shared_name);
        }
        let count = reader.pointer(scope + self.scope_variable_count)?.0 >> 32;
        let names = if count < MANY_VARIABLES { count } else { 1 };
        let after = scope + self.scope_variables + 8 * (names + count);
        (0..WORDS_SEARCHED).find_map(|word| self.string(reader, after + 8 * word))
    }

    /// Gives `None` if the frame is one of V8's own.
    pub fn frame_at(
        &self,
        frame_pointer: VirtAddr,
        reader: &Reader,
        frames: &mut ScriptFrames,
    ) -> Option<FrameNumber> {
        reader
            .pointer(frame_pointer - FRAME_CONTEXT)
            .filter(|it| it.0 & 1 == 1)?;
        reader.link(frame_pointer - FRAME_FUNCTION)?;
        let (function, _) = self.object(reader, frame_pointer - FRAME_FUNCTION)?;
        let (shared, kind) = self.object(reader, function + self.function_shared)?;
        (kind == self.shared_type).then_some(())?;
        let name = self.name(reader, shared).unwrap_or_else(|| {
            let script = self.object(reader, shared + self.shared_script);
            match script.and_then(|(script, _)| self.string(reader, script + self.script_name)) {
                Some(file) => format!("(anonymous in {file})"),
                None => "(anonymous)".to_owned(),
            }
        });
        frames.add(frame(Language::JavaScript, name, None))
    }
}
