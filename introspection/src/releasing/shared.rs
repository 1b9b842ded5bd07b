//! Shared memory: anonymous, a memfd, or a POSIX or System V segment. Each is a file on no disk.

use std::ops::Range;

use super::{ReleaseInspector, Unmapping};
use crate::linux::page::PageUse;
use crate::linux::vma::Vma;
use crate::linux::{Guest, kernel_pointer};
use crate::{PhysAddr, VirtAddr};

/// A walk looks at no more mappings than this, which is the default `vm.max_map_count` and the gaps.
const MAX_MAPPINGS: usize = 1 << 17;

/// Tells one piece of shared memory from all others, past and present.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// The address of its `address_space`, which a later segment may have too.
    pub address: VirtAddr,
    identity: u64,
}

/// A folio that is about to leave its segment.
pub struct SegmentFolio {
    pub segment: Segment,
    pub offset: u64,
    pub memory: Range<u64>,
}

impl ReleaseInspector<'_> {
    /// The segments among the mappings that are about to be removed. Each comes with the address
    /// that its offset 0 has in the process.
    pub fn unmapped_segments(&self, unmapping: &Unmapping) -> Vec<(Segment, u64)> {
        let (guest, mut next) = (&self.guest, Some(0));
        let slots = std::iter::from_fn(|| {
            let (entry, last) = guest.maple_load(unmapping.tree, next?)?;
            next = last.checked_add(1);
            Some(entry)
        });
        let segment = |entry| {
            let vma = guest.vma(kernel_pointer(entry)?).filter(Vma::is_shared)?;
            Some((segment(guest, guest.memory_file_of(&vma)?)?, base(&vma)))
        };
        let entries = slots.take(MAX_MAPPINGS).chain([unmapping.first]);
        entries.filter_map(segment).collect()
    }

    /// Describes the `struct folio` at `head`, if it is in a file on no disk.
    pub fn segment_folio(&self, head: u64) -> Option<SegmentFolio> {
        let guest = &self.guest;
        let folio = guest.folio(guest.page_start(kernel_pointer(head)?)?)?;
        let PageUse::Cache(mapping) = guest.page_use(folio)? else {
            return None;
        };
        (!guest.is_on_disk(mapping)).then_some(())?;
        Some(SegmentFolio {
            segment: segment(guest, mapping)?,
            offset: guest.offset_in_mapping(folio, folio.start)?,
            memory: folio.start.0..folio.start.0 + folio.size,
        })
    }

    /// The address of a segment's offset 0 in some process that shares it at present.
    pub fn mapped_base(&self, segment: Segment) -> Option<u64> {
        let mut vmas = mappings(&self.guest, segment.address);
        Some(base(&vmas.find(|(_, vma)| vma.is_shared())?.1))
    }

    /// Whether the running process, by unmapping `range`, leaves this page of a segment with no
    /// mapping, although other pages of the segment keep theirs.
    pub fn strands(&self, page: PhysAddr, range: &Range<u64>) -> Option<bool> {
        let (guest, folio) = (&self.guest, self.guest.folio(page)?);
        let PageUse::Cache(mapping) = guest.page_use(folio)? else {
            return None;
        };
        let (offset, mut is_kept) = (guest.offset_in_mapping(folio, page)?, false);
        for (at, vma) in mappings(guest, mapping) {
            if !(range.contains(&vma.extent.start.0) && self.is_own_mapping(at.0)) {
                if vma.address_of(offset).is_some() {
                    return Some(false);
                }
                is_kept = true;
            }
        }
        Some(is_kept)
    }
}

fn base(vma: &Vma) -> u64 {
    vma.extent.start.0.wrapping_sub(vma.offset)
}

fn segment(guest: &Guest, address: VirtAddr) -> Option<Segment> {
    let inode = guest.mapping_inode(address)?;
    let identity = guest.inode_number(inode)? ^ guest.get(inode, "inode.i_generation")? << 32;
    Some(Segment { address, identity })
}

/// The mappings of an `address_space` in all processes, each with its own address.
fn mappings(guest: &Guest, mapping: VirtAddr) -> impl Iterator<Item = (VirtAddr, Vma)> {
    let mut nodes = Vec::from_iter(guest.pointer(mapping, "address_space.i_mmap.rb_root.rb_node"));
    let walk = std::iter::from_fn(move || {
        let node = nodes.pop()?;
        let children = ["rb_node.rb_left", "rb_node.rb_right"].map(|it| guest.pointer(node, it));
        nodes.extend(children.into_iter().flatten());
        let at = guest.container(node, "vm_area_struct.shared.rb")?;
        Some((at, guest.vma(at)?))
    });
    walk.take(MAX_MAPPINGS)
}
