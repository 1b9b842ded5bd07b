//! Reads SLUB's slabs: which cache and object a byte belongs to, and whether that object is free.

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
    /// The sorted addresses of the free objects, or `None` if the free lists are inconsistent.
    free: Option<Vec<u64>>,
}

impl Slab {
    /// The object that holds `address`, and its state. The padding at either end of a slab has no
    /// object.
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
        let padding = self.get(cache, "kmem_cache.red_left_pad")?;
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

    /// Lists a slab's free objects. Each slab has a free list. Each CPU keeps more of them in a
    /// second list for its active slab, or in sheaves, or both.
    fn free_objects(&self, head: VirtAddr, cache: VirtAddr, slab: &Slab) -> Option<Vec<u64>> {
        let link_offset = self.get(cache, "kmem_cache.offset")?;
        let key = match self.kernel.has_field("kmem_cache.random") {
            true => Some(self.get(cache, "kmem_cache.random")?),
            false => None,
        };
        let next = |object: u64| {
            slab.is_object(object).then_some(())?;
            let link = VirtAddr(object) + link_offset;
            Some(self.word(link)? ^ key.map_or(0, |key| key ^ link.0.swap_bytes()))
        };
        let mut free = chain(self.get(head, "slab.freelist")?, 0, next)?;
        if free.len() as u64 + self.get(head, "slab.inuse")? != slab.count {
            return None;
        }
        let has_sheaves = self.kernel.has_field("kmem_cache.cpu_sheaves");
        let cpus = match has_sheaves && !self.kernel.has_field("kmem_cache.cpu_slab") {
            true => Vec::new(),
            false => {
                let pointer = VirtAddr(self.get(cache, "kmem_cache.cpu_slab")?);
                self.cpus().map(|cpu| cpu.this_cpu(pointer)).collect()
            }
        };
        let is_active = |&cpu: &VirtAddr| self.get(cpu, "kmem_cache_cpu.slab") == Some(head.0);
        let is_partial =
            |&cpu: &VirtAddr| self.partial_slabs(cpu).is_some_and(|it| it.contains(&head));
        match cpus.iter().copied().find(is_active) {
            Some(cpu) => free.extend(chain(self.get(cpu, "kmem_cache_cpu.freelist")?, 0, next)?),
            _ if self.get(head, "slab.frozen")? == 0 || cpus.iter().any(is_partial) => {}
            // Any other frozen slab is being handed over, and its free list is in a register.
            _ => return None,
        }
        if has_sheaves {
            let cached = self.objects_in_sheaves(cache)?.into_iter();
            free.extend(cached.filter(|&object| slab.is_object(object)));
        }
        free.sort_unstable();
        Some(free)
    }

    /// The slabs that the CPU will use next. Some kernels keep them frozen.
    fn partial_slabs(&self, cpu: VirtAddr) -> Option<Vec<VirtAddr>> {
        match self.kernel.has_field("kmem_cache_cpu.partial") {
            true => self.linked(self.get(cpu, "kmem_cache_cpu.partial")?, "slab.next"),
            false => Some(Vec::new()),
        }
    }
}

#[cfg(test)]
mod tests {
    use linger_records::State::{Freed, Live, Unknown};

    use super::*;
    use crate::testing::{FakeMachine, KernelBuilder};

    const KEY: u64 = 0x1234_5678_9abc_def0;

    /// A slab of four 1000-byte objects with hardened free lists. Objects 1 and 3 are free.
    struct Fixture {
        machine: FakeMachine,
        folio: Folio,
        cpu: VirtAddr,
        objects: [VirtAddr; 4],
    }

    impl Fixture {
        fn new() -> Self {
            let mut machine = KernelBuilder::default()
                .structure(
                    "kmem_cache",
                    "name:8 size:4 offset:4 red_left_pad:4 random:8 cpu_slab:8",
                )
                .structure("kmem_cache_cpu", "slab:8 freelist:8 partial:8")
                .structure(
                    "slab",
                    "slab_cache:8 freelist:8 inuse:2 objects:2 frozen:1 next:8",
                )
                .build();
            let [name, cpu, page] = [(); 3].map(|()| machine.allocate());
            machine.write(name, b"test-1000\0");
            let cache = machine.object(&[
                ("kmem_cache.name", name.0),
                ("kmem_cache.size", 1000),
                ("kmem_cache.offset", 496),
                ("kmem_cache.random", KEY),
                ("kmem_cache.cpu_slab", cpu.0),
            ]);
            let objects = [0, 1000, 2000, 3000].map(|offset| page + offset);
            let head = machine.object(&[
                ("slab.slab_cache", cache.0),
                ("slab.freelist", objects[3].0),
                ("slab.inuse", 2),
                ("slab.objects", 4),
            ]);
            let (start, size) = (machine.guest().physical(page).unwrap(), 4096);
            let folio = Folio { head, start, size };
            let mut fixture = Self {
                machine,
                folio,
                cpu,
                objects,
            };
            fixture.link(3, objects[1].0);
            fixture.link(1, 0);
            fixture
        }

        fn link(&mut self, object: usize, next: u64) {
            let link = self.objects[object] + 496;
            (self.machine).set_word(link, next ^ KEY ^ link.0.swap_bytes());
        }

        fn slab(&self) -> Option<Slab> {
            self.machine.guest().slab(self.folio)
        }

        fn states(&self) -> [State; 4] {
            let slab = self.slab().unwrap();
            self.objects.map(|it| slab.object_at(it + 999).unwrap().1)
        }
    }

    #[test]
    fn objects_on_the_slabs_or_the_cpus_free_list_are_freed() {
        let mut it = Fixture::new();
        assert_eq!(it.states(), [Live, Freed, Live, Freed]);
        assert_eq!(it.slab().unwrap().cache_name, "test-1000");
        assert_eq!(it.slab().unwrap().object_at(it.objects[3] + 1000), None);

        it.link(0, 0);
        let cpu = [
            ("kmem_cache_cpu.slab", it.folio.head.0),
            ("kmem_cache_cpu.freelist", it.objects[0].0),
        ];
        it.machine.set(it.cpu, &cpu);
        assert_eq!(it.states(), [Freed, Freed, Live, Freed]);
    }

    #[test]
    fn a_frozen_slab_on_the_cpus_partial_list_has_its_own_free_list() {
        let mut it = Fixture::new();
        it.machine.set(it.folio.head, &[("slab.frozen", 1)]);
        let first = it.machine.object(&[("slab.next", it.folio.head.0)]);
        (it.machine).set(it.cpu, &[("kmem_cache_cpu.partial", first.0)]);
        assert_eq!(it.states(), [Live, Freed, Live, Freed]);
    }

    #[test]
    fn an_inconsistent_free_list_makes_every_object_unknown() {
        let corruptions: [fn(&mut Fixture); 4] = [
            |it| it.link(1, it.objects[3].0),
            |it| it.link(3, it.objects[1].0 + 8),
            |it| it.machine.set(it.folio.head, &[("slab.inuse", 3)]),
            |it| it.machine.set(it.folio.head, &[("slab.frozen", 1)]),
        ];
        for corrupt in corruptions {
            let mut fixture = Fixture::new();
            corrupt(&mut fixture);
            assert_eq!(fixture.states(), [Unknown; 4]);
        }
    }

    #[test]
    fn a_slab_whose_objects_do_not_fit_is_refused() {
        for count in [0, 5] {
            let mut it = Fixture::new();
            it.machine.set(it.folio.head, &[("slab.objects", count)]);
            assert!(it.slab().is_none());
        }
    }
}
