//! Records the birth of a secret that the guest has computed, which is known only after the store
//! that completes it.

use linger_introspection::{ContextId, PhysAddr, Tenancy, VirtAddr};
use linger_records::FlowId;
use linger_taint_engine::flows::Act;
use linger_taint_engine::offset::Offset;

use crate::journal::Journal;
use crate::spaces::{DeviceWriter, Space, code_author};
use crate::stopped::StoppedCpu;

/// What has to be captured while a store is being made, in case it turns out to be a birth.
pub struct Store {
    pub context: ContextId,
    pub ns: u64,
    start: (PhysAddr, VirtAddr),
    tenancy: Tenancy,
}

impl Journal {
    /// `start` is that of the bytes which the store may complete. They lie within one page.
    pub fn describe_store(&mut self, cpu: &StoppedCpu, start: (PhysAddr, VirtAddr)) -> Store {
        Store {
            context: self.context(cpu),
            ns: cpu.position.ns,
            start,
            tenancy: (self.tenancies).take(cpu.memory, &cpu.state(), start.0, start.1),
        }
    }

    /// Records that `store` has completed bytes of a secret, from its position `first` on. Gives the
    /// flow that stands for their source.
    pub fn computed(&mut self, store: &Store, first: usize, tags: &[u8]) -> Option<FlowId> {
        let (source, ns) = (Space::Birth.at(first as u64), store.ns);
        let offsets = Vec::from_iter((first..first + tags.len()).map(Offset::at));
        self.enter(DeviceWriter::Computation, ns, source, (tags, &offsets));
        let mut parents = vec![None; tags.len()];
        self.log.last_writers(source, tags, &mut parents);
        let (author, (physical, vaddr)) = (code_author(store.context), store.start);
        let place = (Space::Ram.at(physical.0), vaddr.page().0);
        (self.log).write(
            Act { author, ns },
            place,
            (tags, &offsets),
            &parents,
            || store.tenancy,
        );
        self.log.erase(source, tags.len(), ns);
        self.kernel_stores += u64::from(vaddr.is_kernel());
        let root = parents[0]?;
        self.cite(root);
        Some(root)
    }
}
