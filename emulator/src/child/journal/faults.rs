//! Kefence's reports, kept until the end of the play, when code gets its names.

use linger_introspection::{ContextId, CpuState};
use linger_records::{FaultReport, HeldSecret};

use super::{Journal, Moment};

pub(super) struct NotedFault {
    pub guest_ns: u64,
    pub report: FaultReport,
    pub context: ContextId,
    /// For a free that the kernel could not name.
    pub freer: Option<ContextId>,
    pub held: Option<HeldSecret>,
}

impl Journal {
    /// The CPU is as it was at the access, and at such a free.
    pub fn note_fault(
        &mut self,
        moment: Moment,
        report: FaultReport,
        (at_access, at_free): (CpuState, Option<CpuState>),
        held: Option<HeldSecret>,
    ) {
        let flow = held.as_ref().and_then(|it| it.flow);
        self.cited.push((Vec::from_iter(flow), true));
        let mut context = |cpu: CpuState| self.contexts.take(moment.board, moment.root_disk, &cpu);
        self.faults.push(NotedFault {
            guest_ns: moment.position.ns,
            report,
            context: context(at_access),
            freer: at_free.map(context),
            held,
        });
    }

    pub fn has_faults(&self) -> bool {
        !self.faults.is_empty()
    }
}
