//! What the log knows of a program under test: the secrets that it bears, holds and gives back.

use linger_introspection::{ContextId, PhysAddr, Tenancy, VirtAddr};
use linger_records::FlowId;
use linger_taint_engine::flows::Location;
use rustc_hash::FxHashSet;

use super::{Device, Journal, Moment, Space};

/// A call that gives back the memory of these flows.
pub struct Release(ContextId, Vec<FlowId>);

impl Journal {
    /// The bytes at `to`, within one page, are those of the secret from `first` on.
    pub fn birth(
        &mut self,
        moment: Moment,
        (to, vaddr): (Location, u64),
        first: usize,
        tags: &[u8],
    ) {
        let (source, ns) = (Space::Birth.at(first as u64), moment.position.ns);
        self.enter(Device::Birth, ns, source, tags);
        let (parents, act) = (self.last_writers(source, tags), self.act(moment));
        let (cpu, vaddr) = (moment.board.state(moment.position.pc), VirtAddr(vaddr));
        let tenancy = || (self.tenancies).take(moment.board, &cpu, PhysAddr(to.address), vaddr);
        (self.log).write(act, (to, vaddr.page().0), tags, &parents, tenancy);
        self.erase(source, tags.len(), ns);
    }

    pub fn release(&mut self, moment: Moment, flows: Vec<FlowId>) -> Release {
        Release(self.context(moment), flows)
    }

    pub fn note_release(&mut self, Release(context, flows): Release) {
        for flow in flows {
            self.releases.entry(flow).or_insert(context);
        }
    }

    /// Whether the copy may have been in the memory of one of these processes.
    pub fn was_in_memory_of(&self, flow: FlowId, processes: &FxHashSet<u32>) -> bool {
        self.entry(flow).note.is_some_and(Tenancy::is_anonymous)
            || self.is_own_copy_of(flow, processes)
    }

    fn is_own_copy_of(&self, flow: FlowId, processes: &FxHashSet<u32>) -> bool {
        let entry = self.entry(flow);
        Space::of(entry.start) == Space::Ram
            && entry.note.is_none_or(Tenancy::may_be_writers)
            && (self.task(entry.author)).is_some_and(|task| processes.contains(&task.pid))
    }

    /// Whether taint was ever in the memory or the registers of one of these processes.
    pub fn has_reached(&self, processes: &FxHashSet<u32>) -> bool {
        let mut in_user_mode = self
            .contexts
            .all()
            .filter(|it| !VirtAddr(it.pc).is_kernel());
        let mut flows = 0..self.log.entries().len() as FlowId;
        in_user_mode.any(|it| it.task.is_some_and(|task| processes.contains(&task.pid)))
            || flows.any(|flow| self.is_own_copy_of(flow, processes))
    }
}
