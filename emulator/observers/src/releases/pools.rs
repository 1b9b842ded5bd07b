//! Watches the allocators whose structures say what a call frees: CPython's, PHP's, Go's and APR's.

use linger_introspection::{HeapBlock, PoolCode, PoolEvent};
use linger_records::ReleaseKind;
use rustc_hash::FxHashMap;

use super::heap::{UNKNOWN_ALLOCATOR, release_block};
use super::ledger::{Ledger, Stop};
use super::open_calls::Outcome;
use crate::program_functions::ProgramFunctions;

pub struct PoolProbes {
    pub functions: ProgramFunctions<PoolCode>,
    /// For each thread that is sweeping one of Go's spans, that span and the objects that it had.
    sweeps: FxHashMap<u32, (u64, Vec<HeapBlock>)>,
    has_met_unreadable_pool: bool,
}

impl PoolProbes {
    pub fn arm(stop: &mut Stop) -> Self {
        Self {
            functions: ProgramFunctions::probe_with(PoolCode::of_others(), stop.scene),
            sweeps: FxHashMap::default(),
            has_met_unreadable_pool: false,
        }
    }

    pub fn reached(&mut self, ledger: &mut Ledger, stop: &mut Stop) {
        for found in self.functions.reached(stop.scene).to_vec() {
            // Another process may have other code at this address. Nearly every block is clean,
            // and that is quicker to find out.
            let is_here = |stop: &mut Stop| stop.scene.is_at(found.address);
            let is_read = match self.functions.finder.events[found.index] {
                PoolEvent::GoSweepBegins if is_here(stop) => self.begin_sweep(ledger, stop),
                PoolEvent::GoSweepEnds if !self.sweeps.is_empty() && is_here(stop) => {
                    self.end_sweep(ledger, stop)
                }
                PoolEvent::GoSweepBegins | PoolEvent::GoSweepEnds => Some(()),
                event => stop.guest.pool_blocks(event).map(|mut blocks| {
                    blocks.retain(|it| !ledger.can_ignore(it.extent.clone(), stop));
                    if !blocks.is_empty() && is_here(stop) {
                        blocks
                            .into_iter()
                            .for_each(|block| free(event, block, ledger, stop));
                    }
                }),
            };
            if is_read.is_none() && !self.has_met_unreadable_pool && is_here(stop) {
                self.has_met_unreadable_pool = true;
                stop.lose(ReleaseKind::Free, UNKNOWN_ALLOCATOR);
            }
        }
    }

    fn begin_sweep(&mut self, ledger: &Ledger, stop: &mut Stop) -> Option<()> {
        let ((span, extent), tid) = (stop.guest.swept_span()?, stop.guest.task()?.tid);
        self.sweeps.remove(&tid);
        if !ledger.can_ignore(extent, stop) {
            self.sweeps
                .insert(tid, (span, stop.guest.objects_in_span(span)?));
        }
        Some(())
    }

    /// A sweep writes nothing to the objects that it frees, so they can be read afterwards.
    fn end_sweep(&mut self, ledger: &mut Ledger, stop: &mut Stop) -> Option<()> {
        let Some((span, before)) = self.sweeps.remove(&stop.guest.task()?.tid) else {
            return Some(());
        };
        let left = stop.guest.objects_in_span(span)?;
        for object in before {
            if left
                .binary_search_by_key(&object.extent.start, |it| it.extent.start)
                .is_err()
            {
                release_block(ReleaseKind::Free, object.extent, None, ledger, stop);
            }
        }
        Some(())
    }
}

fn free(event: PoolEvent, block: HeapBlock, ledger: &mut Ledger, stop: &mut Stop) {
    let (extent, size) = (block.extent.clone(), stop.guest.arguments()[1]);
    let (kind, outcome) = match event {
        PoolEvent::PhpRealloc => (
            ReleaseKind::Realloc,
            Some(Outcome::Realloc { old: block, size }),
        ),
        // The pool's cleanups run first, and they may wipe.
        PoolEvent::AprPoolFree => (ReleaseKind::Free, Some(Outcome::PoolFree(block))),
        _ => (ReleaseKind::Free, None),
    };
    release_block(kind, extent, outcome, ledger, stop);
}
