//! Walks the kernel's lists, red-black trees, XArrays and maple trees.
//!
//! A walk returns `None` if it loops, leaves readable memory or exceeds its limit.

#[cfg(test)]
mod tests;

use super::{Guest, kernel_pointer};
use crate::VirtAddr;

const MAX_ITEMS: usize = 1 << 20;
const MAX_TREE_DEPTH: usize = 64;

/// Follows `next` from `first` until it gives `end`.
pub fn chain(first: u64, end: u64, next: impl Fn(u64) -> Option<u64>) -> Option<Vec<u64>> {
    let mut items = Vec::new();
    let mut item = first;
    while item != end {
        // This is Floyd's cycle detection: in a loop, the newest item soon equals the one half as
        // far along.
        if items.get(items.len() / 2) == Some(&item) || items.len() == MAX_ITEMS {
            return None;
        }
        items.push(item);
        item = next(item)?;
    }
    Some(items)
}

impl Guest<'_> {
    /// The structs on the list at `head`, which are linked by their member `link`.
    pub fn list(&self, head: VirtAddr, link: &'static str) -> Option<Vec<VirtAddr>> {
        let next = |node| self.get(VirtAddr(node), "list_head.next");
        let nodes = chain(next(head.0)?, head.0, next)?.into_iter();
        nodes
            .map(|node| self.container(VirtAddr(node), link))
            .collect()
    }

    /// The structs on a null-terminated list that starts at `first` and is linked by the member
    /// `next`.
    pub fn linked(&self, first: u64, next: &'static str) -> Option<Vec<VirtAddr>> {
        let items = chain(first, 0, |item| self.get(VirtAddr(item), next))?;
        Some(items.into_iter().map(VirtAddr).collect())
    }

    /// The structs in the red-black tree at `root`, in no order.
    pub fn tree(&self, root: VirtAddr, link: &'static str) -> Option<Vec<VirtAddr>> {
        let mut nodes = Vec::from_iter(self.pointer(root, "rb_root.rb_node").map(|top| (top, 0)));
        let mut items = Vec::new();
        while let Some((node, depth)) = nodes.pop() {
            if depth == MAX_TREE_DEPTH || items.len() == MAX_ITEMS {
                return None;
            }
            items.push(self.container(node, link)?);
            for side in ["rb_node.rb_left", "rb_node.rb_right"] {
                nodes.extend(kernel_pointer(self.get(node, side)?).map(|n| (n, depth + 1)));
            }
        }
        Some(items)
    }

    /// Searches a red-black tree. `compare` says whether the wanted struct sorts before or after
    /// the one that it is given.
    pub fn tree_find(
        &self,
        root: VirtAddr,
        link: &'static str,
        compare: impl Fn(VirtAddr) -> Option<std::cmp::Ordering>,
    ) -> Option<VirtAddr> {
        let mut node = self.pointer(root, "rb_root.rb_node")?;
        for _ in 0..MAX_TREE_DEPTH {
            let item = self.container(node, link)?;
            node = match compare(item)? {
                std::cmp::Ordering::Less => self.pointer(node, "rb_node.rb_left")?,
                std::cmp::Ordering::Greater => self.pointer(node, "rb_node.rb_right")?,
                std::cmp::Ordering::Equal => return Some(item),
            };
        }
        None
    }

    /// The entry at `index` of an XArray, or 0 if that slot is empty.
    pub fn xarray_load(&self, array: VirtAddr, index: u64) -> Option<u64> {
        let slot_count = self.kernel.field("xa_node.slots")?.size / 8;
        let mut entry = self.get(array, "xarray.xa_head")?;
        let mut rest = index;
        for _ in 0..MAX_TREE_DEPTH {
            let Some(node) = xarray_node(entry) else {
                return Some(if rest == 0 { entry } else { 0 });
            };
            let shift = self.get(node, "xa_node.shift")? as u32;
            let slot = rest.checked_shr(shift)?;
            if slot >= slot_count {
                return Some(0);
            }
            let slots = self.member(node, "xa_node.slots")?;
            entry = self.word(slots + 8 * slot)?;
            // A large folio fills several slots. The later ones are sibling entries that refer to
            // the first.
            if entry & 3 == 2 && entry >> 2 < slot_count {
                entry = self.word(slots + 8 * (entry >> 2))?;
            }
            rest = xarray_node(entry).map_or(0, |_| rest - (slot << shift));
        }
        None
    }

    /// The value entries of an XArray (integers that it holds in place of pointers), with their
    /// indices.
    pub fn xarray_values(&self, array: VirtAddr) -> Option<Vec<(u64, u64)>> {
        let entries = self.xarray_entries(array)?.into_iter();
        let values = entries.filter(|(_, entry)| entry & 1 == 1);
        Some(values.map(|(index, entry)| (index, entry >> 1)).collect())
    }

    /// Every entry of an XArray that is not null, with its index.
    pub fn xarray_entries(&self, array: VirtAddr) -> Option<Vec<(u64, u64)>> {
        let slot_count = self.kernel.field("xa_node.slots")?.size / 8;
        let mut pending = vec![(0, self.get(array, "xarray.xa_head")?)];
        let mut values = Vec::new();
        for _ in 0..MAX_ITEMS {
            let Some((index, entry)) = pending.pop() else {
                return Some(values);
            };
            if let Some(node) = xarray_node(entry) {
                let shift = self.get(node, "xa_node.shift")? as u32;
                let slots = self.member(node, "xa_node.slots")?;
                for slot in 0..slot_count {
                    let entry = self.word(slots + 8 * slot)?;
                    pending.push((index | slot.checked_shl(shift)?, entry));
                }
            } else if entry != 0 {
                values.push((index, entry));
            }
            if pending.len() > MAX_ITEMS {
                break;
            }
        }
        None
    }

    /// Returns the entry of a maple tree at `index`, which is 0 in a gap, and the last index of
    /// that entry's range.
    pub fn maple_load(&self, tree: VirtAddr, index: u64) -> Option<(u64, u64)> {
        let mut entry = self.get(tree, "maple_tree.ma_root")?;
        let mut last = u64::MAX;
        if xarray_node(entry).is_none() {
            return Some((0, last));
        }
        for _ in 0..MAX_TREE_DEPTH {
            let (node, node_type) = (VirtAddr(entry & !0xff), entry >> 3 & 0xf);
            let (pivots, slots) = if node_type == self.kernel.constant("maple_arange_64")? {
                ("maple_arange_64.pivot", "maple_arange_64.slot")
            } else {
                ("maple_range_64.pivot", "maple_range_64.slot")
            };
            let pivots = self.kernel.field(pivots)?;
            let mut bytes = [0; 256];
            let bytes = bytes.get_mut(..pivots.size as usize)?;
            self.read(node + pivots.offset, bytes)?;
            let mut slot = 0;
            for &pivot in bytes.as_chunks().0 {
                let pivot = u64::from_le_bytes(pivot);
                if pivot == 0 && slot > 0 {
                    break;
                } else if pivot >= index {
                    last = pivot;
                    break;
                }
                slot += 1;
            }
            entry = self.word(self.member(node, slots)? + 8 * slot)?;
            if node_type == self.kernel.constant("maple_leaf_64")? {
                return Some((entry, last));
            }
        }
        None
    }
}

fn xarray_node(entry: u64) -> Option<VirtAddr> {
    kernel_pointer(entry & !3).filter(|_| entry & 3 == 2)
}
