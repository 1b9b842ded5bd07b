//! SLUB: which cache and object a byte belongs to, and whether that object is free.

use std::ops::Range;

use linger_records::State;

use super::Guest;
use super::collections::chain;
use super::page::Folio;
use crate::VirtAddr;

pub struct Slab {
    pub cache_name: String,
    first_object: VirtAddr,
    stride: u64,
    count: u64,
    /// Sorted. `None` if the free lists do not add up.
    free: Option<Vec<u64>>,
}

impl Slab {
    /// The object that holds `address`; none in the padding at either end of the slab.
    pub fn object_at(&self, address: VirtAddr) -> Option<(Range<VirtAddr>, State)> {
        let index = (address - self.first_object) / self.stride;
        (index < self.count).then_some(())?;
        let start = self.first_object + index * self.stride;
        let state = match &self.free {
            Some(free) if free.binary_search(&start.0).is_ok() => State::Freed,
            Some(_) => State::Live,
            None => State::Unknown,
        };
        Some((start..start + self.stride, state))
    }

    pub fn first_object(&self) -> VirtAddr {
        self.first_object
    }

    fn is_object(&self, address: u64) -> bool {
        let offset = VirtAddr(address) - self.first_object;
        offset.is_multiple_of(self.stride) && offset / self.stride < self.count
    }
}

impl Guest<'_> {
    pub fn slab_cache(&self, folio: Folio) -> Option<VirtAddr> {
        self.pointer(folio.head, "slab.slab_cache")
    }

    pub fn cache_name(&self, cache: VirtAddr) -> Option<String> {
        let name = self.string(self.pointer(cache, "kmem_cache.name")?)?;
        let printable = name.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        (printable && !name.is_empty()).then_some(name)
    }

    pub fn slab(&self, folio: Folio) -> Option<Slab> {
        let cache = self.slab_cache(folio)?;
        let padding = self.get(cache, "kmem_cache.red_left_pad").unwrap_or(0);
        let mut slab = Slab {
            cache_name: self.cache_name(cache)?,
            first_object: self.direct_address(folio.start) + padding,
            stride: self.get(cache, "kmem_cache.size")?,
            count: self.get(folio.head, "slab.objects")?,
            free: None,
        };
        if !(1..=folio.size).contains(&slab.stride.checked_mul(slab.count)?) {
            return None;
        }
        slab.free = self.free_objects(folio.head, cache, &slab);
        Some(slab)
    }

    /// Partial lists link whole slabs, so only the CPU's current slab has a second free list.
    fn free_objects(&self, head: VirtAddr, cache: VirtAddr, slab: &Slab) -> Option<Vec<u64>> {
        let link_offset = self.get(cache, "kmem_cache.offset")?;
        let key = self.get(cache, "kmem_cache.random");
        let next = |object: u64| {
            slab.is_object(object).then_some(())?;
            let link = VirtAddr(object) + link_offset;
            Some(self.word(link)? ^ key.map_or(0, |key| key ^ link.0.swap_bytes()))
        };
        let mut free = chain(self.get(head, "slab.freelist")?, 0, next)?;
        if free.len() as u64 + self.get(head, "slab.inuse")? != slab.count {
            return None;
        }
        let cpu = self.get(cache, "kmem_cache.cpu_slab");
        match cpu.map(|cpu| self.this_cpu(VirtAddr(cpu))) {
            Some(cpu) if self.pointer(cpu, "kmem_cache_cpu.slab") == Some(head) => {
                free.extend(chain(self.get(cpu, "kmem_cache_cpu.freelist")?, 0, next)?);
            }
            // On its way to or from the CPU, a slab's free list is in a register.
            _ if self.get(head, "slab.frozen") == Some(1) => return None,
            _ => {}
        }
        free.sort_unstable();
        Some(free)
    }
}
