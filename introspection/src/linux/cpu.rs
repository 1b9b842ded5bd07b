//! Reads the CPU's features as the kernel has found them.

use super::{Guest, kernel_pointer};
use crate::VirtAddr;

const CAPABILITIES: &str = "cpuinfo_x86.x86_capability";
const MAX_CAPABILITY_BYTES: u64 = 256;

impl Guest<'_> {
    /// The `flags` of `/proc/cpuinfo`. No verdict depends on them, so a kernel may lack the symbols.
    pub fn cpu_features(&self) -> Option<Vec<String>> {
        let kernel = self.kernel;
        kernel.has_field(CAPABILITIES).then_some(())?;
        let field = kernel.field(CAPABILITIES)?;
        let mut bits = vec![0; field.size.min(MAX_CAPABILITY_BYTES) as usize];
        self.read(
            kernel.optional_address("boot_cpu_data")? + field.offset,
            &mut bits,
        )?;
        // The last of the bits stand for the CPU's bugs, and lie beyond this table.
        let table = kernel.symbol("x86_cap_flags")?;
        let count = (table.end.saturating_sub(table.start) / 8).min(bits.len() as u64 * 8);
        let names = self.words(VirtAddr(table.start), count as usize)?;
        let present =
            (names.into_iter().enumerate()).filter(|(at, _)| bits[at / 8] >> (at % 8) & 1 == 1);
        let named = present.filter_map(|(_, name)| self.string(kernel_pointer(name)?));
        let is_word = |it: &String| {
            it.bytes()
                .all(|it| it.is_ascii_alphanumeric() || it == b'_')
        };
        Some(named.filter(is_word).collect())
    }
}
