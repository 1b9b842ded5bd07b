//! Disassembles one instruction.

use capstone::Capstone;
use capstone::arch::x86::{ArchMode, ArchSyntax};
use capstone::arch::{BuildsCapstone, BuildsCapstoneSyntax};

/// The instruction at the start of `bytes`, in Intel's syntax, or `(bad)`.
pub fn disassemble(bytes: &[u8], address: u64) -> String {
    let text = || {
        let builder = Capstone::new().x86().mode(ArchMode::Mode64);
        let capstone = builder.syntax(ArchSyntax::Intel).build().ok()?;
        let instructions = capstone.disasm_count(bytes, address, 1).ok()?;
        let instruction = instructions.first()?;
        let text = format!("{} {}", instruction.mnemonic()?, instruction.op_str()?);
        Some(text.trim_end().into())
    };
    text().unwrap_or_else(|| "(bad)".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_instruction_is_shown() {
        let store = [0xc5, 0xfe, 0x7f, 0x07, 0xc3];
        assert_eq!(disassemble(&store, 0), "vmovdqu ymmword ptr [rdi], ymm0");
        assert_eq!(disassemble(&[0xe8, 1, 0, 0, 0], 0x1000), "call 0x1006");
        assert_eq!(disassemble(&store[..2], 0), "(bad)");
        assert_eq!(disassemble(&[], 0), "(bad)");
    }
}
