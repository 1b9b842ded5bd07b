//! Decodes `page.page_type`, which the pages that no process maps have in place of a map count.

use super::Guest;
use crate::VirtAddr;

/// These are macros, and so are not in BTF, in kernels that mark a slab with a page flag.
const PAGE_TYPE_BASE: u64 = 0xf000_0000;
const PG_BUDDY: u64 = 0x80;
const PG_TABLE: u64 = 0x200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageType {
    /// The first page of a block in the buddy allocator.
    Buddy,
    Table,
    Slab,
    /// Not every kernel marks these.
    LargeKmalloc,
    Other,
}

impl Guest<'_> {
    pub fn page_type(&self, page: VirtAddr) -> Option<PageType> {
        let (kernel, value) = (self.kernel, self.get(page, "page.page_type")?);
        let [is_slab, is_buddy, is_table] = if kernel.optional_constant("PG_slab").is_none() {
            // The top byte is the type's number.
            if Some(value >> 24) == kernel.optional_constant("PGTY_large_kmalloc") {
                return Some(PageType::LargeKmalloc);
            }
            ["PGTY_slab", "PGTY_buddy", "PGTY_table"]
                .map(|name| Some(value >> 24 == kernel.constant(name)?))
        } else if let Some(base) = kernel.optional_constant("PAGE_TYPE_BASE") {
            ["PG_slab", "PG_buddy", "PG_table"]
                .map(|name| Some(has_type_bit(value, base, kernel.constant(name)?)))
        } else {
            let has = |bit| Some(has_type_bit(value, PAGE_TYPE_BASE, bit));
            let is_slab = self.page_flag(page, "PG_slab");
            [is_slab, has(PG_BUDDY), has(PG_TABLE)]
        };
        Some(match (is_slab?, is_buddy?, is_table?) {
            (true, ..) => PageType::Slab,
            (_, true, _) => PageType::Buddy,
            (.., true) => PageType::Table,
            _ => PageType::Other,
        })
    }
}

/// The word starts with all of its bits set, and a type clears one.
fn has_type_bit(value: u64, base: u64, bit: u64) -> bool {
    // The enum that has `base` may be signed.
    let base = base & u64::from(u32::MAX);
    value & (base | bit) == base
}

#[cfg(test)]
mod tests {
    use super::PageType::{Buddy, Other, Slab, Table};
    use super::*;
    use crate::testing::KernelBuilder;

    /// Decodes pages that have these flags and types, and gives the names that were missing.
    fn decode<const N: usize>(
        constants: &[(&str, u64)],
        pages: [(u64, u32); N],
    ) -> ([Option<PageType>; N], Vec<&'static str>) {
        let kernel = KernelBuilder::default().structure("page", "flags:8 page_type:4");
        let kernel = (constants.iter()).fold(kernel, |kernel, it| kernel.constant(it.0, it.1));
        let mut machine = kernel.build();
        let types = pages.map(|(flags, value)| {
            let page = machine.object(&[("page.flags", flags), ("page.page_type", value.into())]);
            machine.guest().page_type(page)
        });
        (types, machine.kernel.lacks())
    }

    #[test]
    fn types_are_read_as_macros_as_bits_and_as_numbers() {
        let expected = ([Slab, Buddy, Table, Other, Other].map(Some), vec![]);
        let pages = [(1 << 9, !0), (0, !0x80), (0, !0x200), (0, !0), (0, 3)];
        assert_eq!(decode(&[("PG_slab", 9)], pages), expected);

        let bits = [
            ("PAGE_TYPE_BASE", 1 << 31),
            ("PG_slab", 1 << 25),
            ("PG_buddy", 1 << 30),
            ("PG_table", 1 << 28),
        ];
        let pages = [!(1 << 25), !(1 << 30), !(1 << 28), !0, 3].map(|it| (0, it));
        assert_eq!(decode(&bits, pages), expected);

        let numbers = [
            ("PGTY_slab", 0xf5),
            ("PGTY_buddy", 0xf0),
            ("PGTY_table", 0xf2),
        ];
        let pages = [0xf5 << 24, 0xf0 << 24, 0xf2 << 24, !0, 3].map(|it| (0, it));
        assert_eq!(decode(&numbers, pages), expected);
    }

    #[test]
    fn an_unknown_encoding_gives_no_type_and_names_what_is_missing() {
        let found = decode(&[("PGTY_slab", 0xf5), ("PGTY_table", 0xf2)], [(0, !0)]);
        assert_eq!(found, ([None], vec!["PGTY_buddy"]));
    }
}
