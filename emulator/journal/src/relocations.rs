//! Keeps track of *relocations*: the copies of a page that the kernel makes on a program's behalf.

use std::sync::Arc;

use linger_introspection::{ContextId, Contexts, CopyCause, Kernel, PageCopy, VirtAddr};
use linger_records::FlowId;
use linger_taint_engine::flows::{Location, Log};
use rustc_hash::FxHashMap;

use crate::moves::Moves;
use crate::stopped::StoppedCpu;

pub(crate) struct Relocations {
    kernel: Arc<Kernel>,
    /// For each context so far, why its code may be copying a page.
    causes: Vec<Option<CopyCause>>,
    /// Maps each relocation to the flow that tells whose memory it is. A copy on write belongs to
    /// the process that caused it, and a page that is moved keeps its owner.
    homes: FxHashMap<FlowId, FlowId>,
    pub moves: Moves,
}

impl Relocations {
    pub fn new(kernel: &Arc<Kernel>) -> Self {
        Self {
            kernel: Arc::clone(kernel),
            causes: Vec::new(),
            homes: FxHashMap::default(),
            moves: Moves::default(),
        }
    }

    /// Tells whether the store of these `tags` to `address` is a part of a relocation.
    pub fn page_copy(
        &mut self,
        cpu: &StoppedCpu,
        (contexts, context): (&Contexts, ContextId),
        address: VirtAddr,
        tags: &[u8],
    ) -> Option<PageCopy> {
        address.is_kernel().then_some(())?;
        let unknown = self.causes.len() as ContextId..=context;
        (self.causes).extend(unknown.map(|id| CopyCause::of(contexts.get(id), &self.kernel)));
        let cause = self.causes[context as usize]?;
        PageCopy::under_way(&self.kernel, cpu.memory, (&cpu.state(), address), cause)
            .filter(|copy| cpu.memory.tags_at(copy.source, tags.len()) == Some(tags))
    }

    /// Marks the flows that have just written these bytes, which lie within one page.
    pub fn mark<T>(&mut self, log: &Log<T>, start: Location, tags: &[u8], is_move: bool) {
        let mut flows = vec![None; tags.len()];
        log.last_writers(start, tags, &mut flows);
        flows.dedup();
        for flow in flows.into_iter().flatten() {
            let parent = log.entries()[flow as usize].parent.filter(|_| is_move);
            let home = parent.map_or(flow, |parent| self.home_of(parent));
            self.homes.entry(flow).or_insert(home);
        }
    }

    pub fn has(&self, flow: FlowId) -> bool {
        self.homes.contains_key(&flow)
    }

    /// Gives the flow that tells whose memory this flow is in. Mostly that is the flow itself.
    pub fn home_of(&self, flow: FlowId) -> FlowId {
        self.homes.get(&flow).copied().unwrap_or(flow)
    }
}
