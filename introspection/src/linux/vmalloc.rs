//! Reads the areas that `vmalloc` has allocated.

use std::cmp::Ordering;
use std::ops::Range;

use super::Guest;
use crate::VirtAddr;
use crate::machine::PAGE_SIZE;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VmallocArea {
    /// The area without its guard page. This is empty if the area maps pages that it did not
    /// allocate.
    pub extent: Range<VirtAddr>,
    /// A return address in the function that allocated the area.
    pub caller: VirtAddr,
}

impl Guest<'_> {
    /// The tree of areas in use. A guest with one CPU has only one `vmap_node`.
    fn vmap_tree(&self) -> Option<VirtAddr> {
        self.kernel.optional_address("vmap_area_root").or_else(|| {
            let node = self.follow(self.kernel.address_of("vmap_nodes")?)?;
            self.member(node, "vmap_node.busy.root")
        })
    }

    /// Reads a `struct vm_struct`.
    pub fn vmalloc_area(&self, area: VirtAddr) -> Option<VmallocArea> {
        let start = self.pointer(area, "vm_struct.addr")?;
        let size = self
            .get(area, "vm_struct.nr_pages")?
            .checked_mul(PAGE_SIZE)?;
        let fits = size <= self.get(area, "vm_struct.size")? && size <= self.ram_end.0;
        fits.then_some(VmallocArea {
            extent: start..start + size,
            caller: VirtAddr(self.get(area, "vm_struct.caller")?),
        })
    }

    fn area_of(&self, node: VirtAddr) -> Option<VmallocArea> {
        let area = self.vmalloc_area(self.pointer(node, "vmap_area.vm")?)?;
        (area.extent.start == self.pointer(node, "vmap_area.va_start")?).then_some(area)
    }

    pub fn vmalloc_areas(&self) -> Option<Vec<VmallocArea>> {
        let nodes = self.tree(self.vmap_tree()?, "vmap_area.rb_node")?;
        Some(
            nodes
                .into_iter()
                .filter_map(|node| self.area_of(node))
                .collect(),
        )
    }

    pub fn vmalloc_area_at(&self, address: VirtAddr) -> Option<VmallocArea> {
        let node = self.tree_find(self.vmap_tree()?, "vmap_area.rb_node", |node| {
            Some(if address.0 < self.get(node, "vmap_area.va_start")? {
                Ordering::Less
            } else if address.0 >= self.get(node, "vmap_area.va_end")? {
                Ordering::Greater
            } else {
                Ordering::Equal
            })
        })?;
        self.area_of(node)
    }
}
