//! Unwinds code that has no call frame information, such as musl's, by reading on to its `ret`.
//!
//! Every path to a `ret` pops the same frame, so any one of them shows where the return address is.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use capstone::Capstone;
use capstone::arch::BuildsCapstone;
use capstone::arch::x86::ArchMode;
use rustc_hash::FxHashSet;

use super::registers::{CALLEE_SAVED, RBP, RIP, RSP, Registers};
use crate::VirtAddr;

const MAX_INSTRUCTIONS: usize = 2000;
/// The names of [`CALLEE_SAVED`].
const NAMES: [&str; 6] = ["rbx", "rbp", "r12", "r13", "r14", "r15"];

/// An address, as a register of the frame and an offset from it.
type Slot = (usize, i64);

/// Where a frame keeps its return address and its caller's registers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epilogue {
    return_address: Slot,
    saved: [Option<Slot>; 6],
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Path {
    /// A call may never return, so the paths with the fewest are tried first.
    calls: Reverse<u32>,
    address: u64,
    stack_pointer: Slot,
    /// The stack pointer at the latest call, where it was a multiple of 16.
    aligned: Option<Slot>,
    /// What the path itself has pushed has no place in the frame yet.
    pushed: Vec<Slot>,
    /// Where the path has pointed rbp, if it has.
    frame_pointer: Option<Slot>,
    saved: [Option<Slot>; 6],
}

fn number(text: &str) -> Option<i64> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let value = match digits.strip_prefix("0x") {
        Some(hex) => i64::from_str_radix(hex, 16).ok()?,
        None => digits.parse().ok()?,
    };
    Some(sign * value)
}

impl Path {
    fn move_stack(&mut self, bytes: i64) {
        self.stack_pointer.1 = self.stack_pointer.1.wrapping_add(bytes);
    }

    fn pop(&mut self, register: &str) {
        let index = NAMES.iter().position(|&it| it == register);
        if let Some(index) = index.filter(|_| !self.pushed.contains(&self.stack_pointer)) {
            self.saved[index] = Some(self.stack_pointer);
        }
        self.move_stack(8);
    }

    /// Follows what an instruction does to the stack. Gives `None` if that cannot be known.
    fn step(&mut self, mnemonic: &str, operands: &str) -> Option<()> {
        let frame_pointer = self.frame_pointer.unwrap_or((RBP, 0));
        match (mnemonic, operands.strip_prefix("rsp, ")) {
            ("push", _) => {
                self.move_stack(-8);
                self.pushed.push(self.stack_pointer);
            }
            ("pop", _) => self.pop(operands),
            ("call", _) => {
                (self.calls.0, self.aligned) = (self.calls.0 + 1, Some(self.stack_pointer))
            }
            ("leave", _) => {
                self.stack_pointer = frame_pointer;
                self.pop("rbp");
            }
            ("mov", None) if operands == "rbp, rsp" => {
                self.frame_pointer = Some(self.stack_pointer)
            }
            ("mov", Some("rbp")) => self.stack_pointer = frame_pointer,
            ("lea", Some(source)) if let Some(offset) = source.strip_prefix("[rbp - ") => {
                self.stack_pointer = frame_pointer;
                self.move_stack(-number(offset.trim_end_matches(']'))?);
            }
            ("add", Some(bytes)) => self.move_stack(number(bytes)?),
            ("sub", Some(bytes)) => self.move_stack(-number(bytes)?),
            ("hlt" | "ud2" | "int3", _) => return None,
            ("cmp" | "test", _) | (_, None) => {}
            (_, Some(_)) => return None,
        }
        Some(())
    }

    /// A path that ran on past a call which never returns ends in another function's `ret`, and then
    /// the stack is aligned wrongly.
    fn ends_properly(&self) -> bool {
        let (base, offset) = self.stack_pointer;
        self.aligned
            .is_none_or(|aligned| aligned.0 != base || offset.wrapping_sub(aligned.1) % 16 == 8)
    }
}

impl Epilogue {
    /// Starts at `address`, which is a return address if `after_call` is set. `code` gives the bytes
    /// from an address on.
    pub fn find<'a>(
        address: u64,
        after_call: bool,
        code: impl Fn(u64) -> Option<&'a [u8]>,
    ) -> Option<Self> {
        let capstone = Capstone::new().x86().mode(ArchMode::Mode64).build().ok()?;
        let mut paths = BinaryHeap::from([Path {
            calls: Reverse(0),
            address,
            stack_pointer: (RSP, 0),
            aligned: after_call.then_some((RSP, 0)),
            pushed: Vec::new(),
            frame_pointer: None,
            saved: [None; 6],
        }]);
        let mut seen = FxHashSet::default();
        while let Some(mut path) = paths.pop().filter(|_| seen.len() < MAX_INSTRUCTIONS) {
            let bytes = code(path.address).filter(|_| seen.insert(path.address));
            let decoded = bytes.and_then(|it| capstone.disasm_count(it, path.address, 1).ok());
            let Some(instruction) = decoded.as_ref().and_then(|it| it.first()) else {
                continue;
            };
            // A prefix, such as `repz` or `notrack`, comes first.
            let (mnemonic, operands) = (
                instruction.mnemonic()?.rsplit(' ').next()?,
                instruction.op_str()?,
            );
            path.address += instruction.len() as u64;
            if mnemonic == "ret" && path.ends_properly() {
                let (return_address, saved) = (path.stack_pointer, path.saved);
                return Some(Self {
                    return_address,
                    saved,
                });
            }
            if let Some(target) = number(operands).filter(|_| mnemonic.starts_with('j')) {
                let address = target.cast_unsigned();
                paths.push(Path {
                    address,
                    ..path.clone()
                });
            }
            if !matches!(mnemonic, "ret" | "jmp") && path.step(mnemonic, operands).is_some() {
                paths.push(path);
            }
        }
        None
    }

    pub fn caller(
        &self,
        frame: &Registers,
        word: &mut impl FnMut(VirtAddr) -> Option<u64>,
    ) -> Option<Registers> {
        let address = |(base, offset): Slot| Some(frame.address(base)? + offset.cast_unsigned());
        let slot = address(self.return_address).filter(|&it| Some(it) >= frame.address(RSP))?;
        let mut caller = Registers::caller(0, slot + 8, None);
        caller.values[RIP] = Some(word(slot)?);
        for (number, saved) in CALLEE_SAVED.into_iter().zip(self.saved) {
            caller.values[number] = match saved {
                Some(slot) => address(slot).and_then(&mut *word),
                None => frame.values[number],
            };
        }
        Some(caller)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn return_address(code: &[u8], start: u64, after_call: bool) -> Option<Slot> {
        Some(Epilogue::find(start, after_call, |at| code.get(at as usize..))?.return_address)
    }

    #[test]
    fn the_frame_is_found_from_any_instruction_of_a_function() {
        // push rbx; sub rsp, 16; call; add rsp, 16; pop rbx; ret
        let code = b"\x53\x48\x83\xec\x10\xe8\0\0\0\0\x48\x83\xc4\x10\x5b\xc3";
        let offsets = [0, 1, 5, 10, 14].map(|at| return_address(code, at, at == 10).unwrap().1);
        assert_eq!(offsets, [0, 8, 24, 24, 8]);
        // leave; ret
        assert_eq!(return_address(b"\xc9\xc3", 0, true), Some((RBP, 8)));
    }

    #[test]
    fn the_function_after_a_call_that_never_returns_is_not_mistaken_for_its_rest() {
        // call; and then a whole function: push rbx; pop rbx; ret
        assert_eq!(return_address(b"\xe8\0\0\0\0\x53\x5b\xc3", 0, false), None);
    }
}
