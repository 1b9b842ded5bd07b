//! Reads sheaves: the arrays in which SLUB keeps free objects for a CPU.
//!
//! To its slab, an object in a sheaf is still allocated. Sheaves that no CPU is using wait in a
//! *barn*. The objects of `kfree_rcu` wait until their sheaf is full, which may be never, so they
//! count as free too.

use super::Guest;
use crate::VirtAddr;

/// Real sheaves have at most a few hundred objects, and real barns about ten sheaves.
const MAX_OBJECTS: u64 = 1 << 12;
const MAX_SHEAVES: usize = 1 << 8;

impl Guest<'_> {
    /// The free objects in all of a cache's sheaves.
    pub fn objects_in_sheaves(&self, cache: VirtAddr) -> Option<Vec<u64>> {
        let pointer = match self.get(cache, "kmem_cache.cpu_sheaves")? {
            0 => return Some(Vec::new()),
            pointer => VirtAddr(pointer),
        };
        let mut sheaves = Vec::new();
        for cpu in self.cpus().map(|cpu| cpu.this_cpu(pointer)) {
            // The main sheaf is missing only while it is being replaced.
            sheaves.push(self.pointer(cpu, "slub_percpu_sheaves.main")?);
            sheaves.push(VirtAddr(self.get(cpu, "slub_percpu_sheaves.spare")?));
            sheaves.push(VirtAddr(self.get(cpu, "slub_percpu_sheaves.rcu_free")?));
        }
        if let barn @ VirtAddr(1..) = self.barn(cache)? {
            let full = self.member(barn, "node_barn.sheaves_full")?;
            sheaves.extend(self.list(full, "slab_sheaf.barn_list")?);
            if self.kernel.has_field("node_barn.sheaf_partial") {
                sheaves.push(VirtAddr(self.get(barn, "node_barn.sheaf_partial")?));
            }
        }
        (sheaves.len() <= MAX_SHEAVES).then_some(())?;
        let mut objects = Vec::new();
        for sheaf in sheaves.into_iter().filter(|sheaf| sheaf.0 != 0) {
            objects.extend(self.sheaf_objects(sheaf)?);
        }
        Some(objects)
    }

    /// The barn of the guest's only NUMA node, or a null pointer.
    fn barn(&self, cache: VirtAddr) -> Option<VirtAddr> {
        let barn = if self.kernel.has_field("kmem_cache_node.barn") {
            let node = self.follow(self.member(cache, "kmem_cache.node")?)?;
            self.get(node, "kmem_cache_node.barn")
        } else {
            let node = self.member(cache, "kmem_cache.per_node")?;
            self.get(node, "kmem_cache_per_node_ptrs.barn")
        };
        barn.map(VirtAddr)
    }

    pub fn sheaf_objects(&self, sheaf: VirtAddr) -> Option<Vec<u64>> {
        let count = self.get(sheaf, "slab_sheaf.size")?;
        (count <= MAX_OBJECTS).then_some(())?;
        self.words(self.member(sheaf, "slab_sheaf.objects")?, count as usize)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::KernelBuilder;

    #[test]
    fn the_cpus_sheaves_and_the_barns_are_free_and_so_is_the_one_that_waits_for_rcu() {
        let mut machine = KernelBuilder::default()
            .structure("list_head", "next:8 prev:8")
            .structure("slab_sheaf", "barn_list:list_head size:8 objects:8")
            .structure("slub_percpu_sheaves", "main:8 spare:8 rcu_free:8")
            .structure("node_barn", "sheaves_full:list_head sheaf_partial:8")
            .structure("kmem_cache_per_node_ptrs", "barn:8")
            .structure(
                "kmem_cache",
                "cpu_sheaves:8 per_node:kmem_cache_per_node_ptrs",
            )
            .build();
        let [main, spare, full, partial, waiting] = [1, 2, 3, 4, 5].map(|object| {
            machine.object(&[("slab_sheaf.size", 1), ("slab_sheaf.objects", object)])
        });
        let cpu = machine.object(&[
            ("slub_percpu_sheaves.main", main.0),
            ("slub_percpu_sheaves.spare", spare.0),
            ("slub_percpu_sheaves.rcu_free", waiting.0),
        ]);
        let barn = machine.object(&[
            ("node_barn.sheaves_full.next", full.0),
            ("node_barn.sheaf_partial", partial.0),
        ]);
        machine.set(full, &[("slab_sheaf.barn_list.next", barn.0)]);
        let cache = machine.object(&[
            ("kmem_cache.cpu_sheaves", cpu.0),
            ("kmem_cache.per_node.barn", barn.0),
        ]);
        let found = machine.guest().objects_in_sheaves(cache);
        assert_eq!(found, Some(vec![1, 2, 5, 3, 4]));

        machine.set(spare, &[("slab_sheaf.size", 1 << 40)]);
        assert_eq!(machine.guest().objects_in_sheaves(cache), None);
    }
}
