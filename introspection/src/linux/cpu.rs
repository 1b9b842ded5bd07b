//! Reads the CPU's features as the kernel has found them.

use super::{Guest, kernel_pointer};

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
        let names = self.words(kernel.optional_address("x86_cap_flags")?, bits.len() * 8)?;
        let present =
            (names.into_iter().enumerate()).filter(|(at, _)| bits[at / 8] >> (at % 8) & 1 == 1);
        let named = present.filter_map(|(_, name)| self.string(kernel_pointer(name)?));
        Some(named.collect())
    }
}
