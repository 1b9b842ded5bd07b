//! Reads how many page table entries point at a page. The kernel counts them from -1.

use super::Guest;
use super::page::{Folio, PageUse};
use crate::PhysAddr;
use crate::machine::PAGE_SIZE;

impl Guest<'_> {
    /// Whether any page table points at the folio.
    pub fn is_mapped(&self, folio: Folio) -> Option<bool> {
        if folio.size == PAGE_SIZE {
            return Some(self.get_signed(folio.head, "folio._mapcount")? >= 0);
        } else if self.kernel.has_field("folio._large_mapcount") {
            return Some(self.get_signed(folio.head, "folio._large_mapcount")? >= 0);
        }
        let mut offsets = (0..folio.size).step_by(PAGE_SIZE as usize);
        let is_mapped = |offset| self.small_mappings(folio.start + offset) > Some(0);
        Some(self.huge_mappings(folio)? > 0 || offsets.any(is_mapped))
    }

    /// Whether this is a small page at which at most one page table entry points.
    pub fn is_mapped_once(&self, folio: Folio) -> bool {
        let count = self.get_signed(folio.head, "folio._mapcount");
        folio.size == PAGE_SIZE && count.is_some_and(|count| count <= 0)
    }

    /// Whether any page table points at the page that holds `address`. A huge page stays allocated
    /// when only a part of it is unmapped.
    pub fn is_page_mapped(&self, folio: Folio, address: PhysAddr) -> Option<bool> {
        Some(self.is_mapped(folio)? && self.page_mappings(folio, address)? > 0)
    }

    /// The number of page table entries, of any size, that cover `address`.
    pub fn page_mappings(&self, folio: Folio, address: PhysAddr) -> Option<i64> {
        let small = self.small_mappings(address)?;
        if folio.size == PAGE_SIZE {
            return Some(small);
        }
        let huge = self.huge_mappings(folio)?;
        if self.kernel.optional_constant("PG_double_map").is_none() {
            return Some(small + huge);
        }
        // In a kernel with that flag, the count of each page includes the huge mappings of a file.
        // For anonymous memory, the flag says that it includes one for all of them.
        let second = self.page_struct(folio.start + PAGE_SIZE)?;
        Some(match self.page_use(folio)? {
            PageUse::Cache(_) => small.max(huge),
            _ => small + huge - i64::from(self.page_flag(second, "PG_double_map")?),
        })
    }

    fn small_mappings(&self, address: PhysAddr) -> Option<i64> {
        Some(self.get_signed(self.page_struct(address)?, "page._mapcount")? + 1)
    }

    /// The number of entries that map a large folio as a whole.
    fn huge_mappings(&self, folio: Folio) -> Option<i64> {
        let count = match self.kernel.has_field("page.compound_mapcount") {
            true => {
                let second = self.page_struct(folio.start + PAGE_SIZE)?;
                self.get_signed(second, "page.compound_mapcount")
            }
            false => self.get_signed(folio.head, "folio._entire_mapcount"),
        };
        Some(count? + 1)
    }
}
