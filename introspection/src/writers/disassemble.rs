//! Disassembles one instruction.

use capstone::Capstone;
use capstone::arch::x86::{ArchMode, ArchSyntax};
use capstone::arch::{BuildsCapstone, BuildsCapstoneSyntax};

/// The instruction at the start of `bytes`, in Intel's syntax, or `(bad)`.
pub fn disassemble(bytes: &[u8], address: u64, is_32_bit: bool) -> String {
    let mode = if is_32_bit {
        ArchMode::Mode32
    } else {
        ArchMode::Mode64
    };
    let text = || {
        let builder = Capstone::new().x86().mode(mode);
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
        assert_eq!(
            disassemble(&store, 0, false),
            "vmovdqu ymmword ptr [rdi], ymm0"
        );
        assert_eq!(
            disassemble(&[0xe8, 1, 0, 0, 0], 0x1000, false),
            "call 0x1006"
        );
        assert_eq!(disassemble(&store[..2], 0, false), "(bad)");
        assert_eq!(
            disassemble(&[0x89, 0x07], 0, true),
            "mov dword ptr [edi], eax"
        );
        assert_eq!(disassemble(&[], 0, false), "(bad)");
    }
}
