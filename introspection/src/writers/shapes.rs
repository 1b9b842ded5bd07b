//! Recognises a function of a stripped file by its instructions, so that it is known again after a
//! rebuild has moved it.

use std::ops::Range;

use capstone::Capstone;
use capstone::arch::x86::{ArchMode, ArchSyntax};
use capstone::arch::{BuildsCapstone, BuildsCapstoneSyntax};
use linger_records::Shape;
use object::{Object, ObjectKind, ObjectSegment};
use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

use super::objects::{Code, CodeAddress, CodeObjects, Elf, ObjectId, Program};

const MAX_FUNCTION_BYTES: u64 = 1 << 20;
/// The C library's entry point calls `__libc_start_main` within this many bytes.
const ENTRY_BYTES: u64 = 64;

#[derive(Default)]
pub struct Shapes {
    files: FxHashMap<ObjectId, Option<FileShapes>>,
}

impl Shapes {
    /// Gives `None` for an address that is not in a program or library that could be read.
    pub fn of(&mut self, objects: &CodeObjects, address: CodeAddress) -> Option<Shape> {
        let Code::Program(program) = &objects.get(address.object).code else {
            return None;
        };
        let file = self.files.entry(address.object);
        let file = file.or_insert_with(|| FileShapes::new(program)).as_mut()?;
        Some(file.shape(program, address.offset))
    }
}

struct FileShapes {
    is_32_bit: bool,
    /// The addresses that a program has if it is not position-independent. Its code spells them out.
    fixed_addresses: Range<u64>,
    main: Option<u64>,
    /// The hash of each function so far, by its address.
    functions: FxHashMap<u64, Option<u64>>,
    file_hash: Option<u64>,
}

/// A function's code without the addresses in it.
struct Pattern {
    hash: u64,
    /// The offsets of the instructions that have no address.
    fixed_parts: Vec<Range<usize>>,
}

struct Instruction {
    extent: Range<u64>,
    mnemonic: String,
    operands: String,
}

impl FileShapes {
    fn new(program: &Program) -> Option<Self> {
        let elf = Elf::parse(&program.bytes[..]).ok()?;
        let start = elf.segments().map(|it| it.address()).min()?;
        let ends = elf
            .segments()
            .map(|it| it.address().saturating_add(it.size()));
        let mut file = Self {
            is_32_bit: !elf.is_64(),
            fixed_addresses: match elf.kind() {
                ObjectKind::Executable => start..ends.max()?,
                _ => 0..0,
            },
            main: None,
            functions: FxHashMap::default(),
            file_hash: None,
        };
        file.main = file.find_main(program, elf.entry());
        Some(file)
    }

    /// Code whose function is not known is recognised only in the very same file.
    fn shape(&mut self, program: &Program, address: u64) -> Shape {
        let extent = (program.call_frames.as_ref()).and_then(|it| it.function(address));
        let known = extent.and_then(|it| Some((self.function_hash(program, &it)?, it.start)));
        let (function, start) = known.unwrap_or_else(|| {
            let of_file = || short_hash(Sha256::new_with_prefix(&program.bytes));
            (*self.file_hash.get_or_insert_with(of_file), 0)
        });
        Shape {
            function,
            offset: address - start,
            is_main: known.is_some() && self.main == Some(start),
        }
    }

    /// Functions that differ only in what they call or refer to have the same pattern. Each of those
    /// also gets its rank among them, so that one cannot pass for another.
    fn function_hash(&mut self, program: &Program, extent: &Range<u64>) -> Option<u64> {
        if let Some(&known) = self.functions.get(&extent.start) {
            return known;
        }
        let hash = || {
            let own = code_of(program, extent)?;
            let pattern = self.pattern(own, extent)?;
            let is_alike = |other: &&Range<u64>| {
                let code = code_of(program, other).filter(|it| it.len() == own.len());
                let mut parts = pattern.fixed_parts.iter();
                code.filter(|code| parts.all(|it| code[it.clone()] == own[it.clone()]))
                    .and_then(|code| self.pattern(code, other))
                    .is_some_and(|it| it.hash == pattern.hash)
            };
            let all = program.call_frames.as_ref()?.functions();
            let same_size = all.filter(|it| it.end.wrapping_sub(it.start) == own.len() as u64);
            let alike = Vec::from_iter(same_size.filter(is_alike));
            let rank = alike.iter().position(|&it| it == extent)?;
            let text = format!("{} {rank}/{}", pattern.hash, alike.len());
            Some(short_hash(Sha256::new_with_prefix(text)))
        };
        let hash = hash();
        self.functions.insert(extent.start, hash);
        hash
    }

    fn pattern(&self, code: &[u8], extent: &Range<u64>) -> Option<Pattern> {
        let (mut hash, mut fixed_parts, mut end) = (Sha256::new(), Vec::new(), 0);
        for instruction in self.disassemble(code, extent.start)? {
            let start = end;
            end += (instruction.extent.end - instruction.extent.start) as usize;
            match self.without_addresses(&instruction, extent) {
                Some(operands) => hash.update(format!("{} {operands};", instruction.mnemonic)),
                None => {
                    hash.update(&code[start..end]);
                    fixed_parts.push(start..end);
                }
            }
        }
        // This is whatever the disassembler did not understand.
        hash.update(&code[end..]);
        let hash = short_hash(hash);
        Some(Pattern { hash, fixed_parts })
    }

    /// Gives the operands with their addresses left out, or `None` if they have none that can change.
    fn without_addresses(
        &self,
        instruction: &Instruction,
        function: &Range<u64>,
    ) -> Option<String> {
        let Instruction {
            mnemonic, operands, ..
        } = instruction;
        let verb = mnemonic.rsplit(' ').next()?;
        if (verb == "call" || verb.starts_with('j'))
            && let Some(target) = number(operands)
        {
            return (!function.contains(&target)).then(String::new);
        }
        let relative = (operands.split_once("[rip"))
            .and_then(|(before, rest)| Some(format!("{before}[rip]{}", rest.split_once(']')?.1)));
        let text = relative.as_ref().unwrap_or(operands);
        let is_address = |word: &&str| {
            number(word.trim_end_matches([']', ',', ' ']))
                .is_some_and(|it| self.fixed_addresses.contains(&it))
        };
        let words = text.split_inclusive([' ', '[']);
        let kept = String::from_iter(words.filter(|it| !is_address(it)));
        (relative.is_some() || kept != *operands).then_some(kept)
    }

    /// glibc's entry point loads the address of `main` into `rdi`, just before its only call.
    fn find_main(&self, program: &Program, entry: u64) -> Option<u64> {
        let code = code_of(program, &(entry..entry.checked_add(ENTRY_BYTES)?))?;
        let instructions = self.disassemble(code, entry)?;
        let is_call = |it: &Instruction| it.mnemonic.ends_with("call");
        let call = instructions.iter().position(is_call)?;
        let load = instructions[..call].last().filter(|_| !self.is_32_bit)?;
        let source =
            (load.operands.strip_prefix("rdi, ")).or(load.operands.strip_prefix("edi, "))?;
        match (&*load.mnemonic, source.strip_prefix("[rip ")) {
            ("mov", None) => number(source),
            ("lea", Some(distance)) => match distance.trim_end_matches(']').split_once(' ')? {
                ("+", digits) => load.extent.end.checked_add(number(digits)?),
                (_, digits) => load.extent.end.checked_sub(number(digits)?),
            },
            _ => None,
        }
    }

    fn disassemble(&self, code: &[u8], address: u64) -> Option<Vec<Instruction>> {
        let mode = match self.is_32_bit {
            true => ArchMode::Mode32,
            false => ArchMode::Mode64,
        };
        let builder = Capstone::new().x86().mode(mode);
        let capstone = builder.syntax(ArchSyntax::Intel).build().ok()?;
        let all = capstone.disasm_all(code, address).ok()?;
        let instructions = all.iter().map(|it| {
            Some(Instruction {
                extent: it.address()..it.address().checked_add(it.len() as u64)?,
                mnemonic: it.mnemonic()?.into(),
                operands: it.op_str()?.into(),
            })
        });
        instructions.collect()
    }
}

fn code_of<'a>(program: &'a Program, extent: &Range<u64>) -> Option<&'a [u8]> {
    let size = (extent.end.checked_sub(extent.start)).filter(|&it| it <= MAX_FUNCTION_BYTES)?;
    program.bytes_at(extent.start)?.get(..size as usize)
}

/// The disassembler writes the numbers up to 9 in decimal, and all others in hexadecimal.
fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

fn short_hash(hash: Sha256) -> u64 {
    let digest = hash.finalize();
    (digest.iter().take(8)).fold(0, |all, &byte| all << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(code: &[u8], address: u64) -> u64 {
        let file = FileShapes {
            is_32_bit: false,
            fixed_addresses: 0x40_0000..0x50_0000,
            main: None,
            functions: FxHashMap::default(),
            file_hash: None,
        };
        let extent = address..address + code.len() as u64;
        file.pattern(code, &extent).unwrap().hash
    }

    #[test]
    fn addresses_do_not_count_and_everything_else_does() {
        for (one, other, is_alike) in [
            // call ELSEWHERE
            ("e800010000c3", "e800020000c3", true),
            // lea rax, [rip + N], and then with rcx
            ("488d0500010000", "488d0500f0ffff", true),
            ("488d0500010000", "488d0d00010000", false),
            // mov dword ptr [rip + N], 1, and then 2
            ("c7050001000001000000", "c7050002000001000000", true),
            ("c7050001000001000000", "c7050001000002000000", false),
            // mov edi, ADDRESS, and then with small numbers
            ("bf00104000", "bf00204000", true),
            ("bf10000000", "bf20000000", false),
            // mov al, byte ptr [rdx + ADDRESS]
            ("8a8200104000", "8a8200204000", true),
            // je over one nop, and then over two
            ("74019090c3", "74029090c3", false),
            ("74019090c3", "74019090c3", true),
        ] {
            let [a, b] = [one, other].map(|it| hex::decode(it).unwrap());
            let is_same = hash(&a, 0x40_1000) == hash(&b, 0x40_3450);
            assert_eq!(is_same, is_alike, "{one} {other}");
        }
    }
}
