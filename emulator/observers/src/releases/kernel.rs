//! Watches the kernel's functions, and handles its frees of slab objects, pages and vmalloc areas.

use std::ops::Range;

use linger_introspection::{ContextId, CpuState, ReleaseInspector, SlabObject, VirtAddr};
use linger_journal::TaggedMemory;
use linger_records::{Holder, Owner, Region, ReleaseKind};
use rustc_hash::FxHashMap;

use super::deferred::Deferred;
use super::kernel_calls::{self, Call};
use super::ledger::{Captured, Ledger, Stop, UNREADABLE, is_tainted};
use super::mappings;
use super::open_calls::{Outcome, Until};
use super::segments::Segments;
use super::stacks::{self, Stacks};
use crate::event::Effect;
use crate::scene::{PAGE, by_page};

/// The register with a system call's fourth argument.
const R10: usize = 10;

#[derive(Default)]
pub struct KernelProbes {
    functions: FxHashMap<u64, Call>,
    deferred: Deferred,
    segments: Segments,
    stacks: Stacks,
}

impl KernelProbes {
    pub fn arm(&mut self, stop: &mut Stop) {
        let kernel = stop.scene.kernel;
        let found = kernel_calls::find(|name| Some(kernel.symbol(name)?.start));
        for (address, call) in found.functions {
            self.functions.insert(address, call);
            stop.scene.ask(Effect::ProbeInstruction(address));
        }
        for (kind, name) in found.missing {
            stop.lose(kind, &format!("needs the missing function {name}"));
        }
    }

    pub fn always_watches(&self, pc: u64) -> bool {
        let is_other_call = || self.functions.contains_key(&pc) && !self.frees_object_at(pc);
        VirtAddr(pc).is_kernel() && (is_other_call() || self.deferred.watches(pc))
    }

    pub fn frees_object_at(&self, pc: u64) -> bool {
        matches!(self.functions.get(&pc), Some(Call::Kfree | Call::CacheFree))
    }

    /// Tells whether the call at which the CPU stands frees nothing, or an object that is clean.
    pub fn can_ignore_call(
        &self,
        ledger: &Ledger,
        guest: &ReleaseInspector,
        memory: &dyn TaggedMemory,
    ) -> bool {
        let is_second = matches!(self.functions.get(&guest.cpu.rip), Some(Call::CacheFree));
        let pointer = guest.arguments()[usize::from(is_second)];
        let is_clean = |(start, size)| {
            (guest.translate(VirtAddr(start))).is_some_and(|at| !is_tainted(memory, at, size))
        };
        let is_clean_object = |SlabObject { extent, .. }| {
            !self.deferred.has_free(extent.start)
                && by_page(extent.start, extent.end.saturating_sub(extent.start)).all(is_clean)
        };
        !guest.is_direct(pointer)
            || !ledger.searches()
                && guest.is_in_slab(pointer) == Some(true)
                && guest.slab_object(pointer).is_some_and(is_clean_object)
    }

    pub fn reached(&mut self, ledger: &mut Ledger, stop: &mut Stop) {
        self.deferred.reached(stop);
        let Some(&call) = self.functions.get(&stop.scene.pc()) else {
            return;
        };
        let [first, second, third, fourth, _] = stop.guest.arguments();
        let system_call = |stop: &mut Stop, registers: [usize; 3]| {
            let caller = stop.guest.system_call().map(|it| it.1);
            if caller.is_none() {
                stop.lose(ReleaseKind::Madvise, UNREADABLE);
            }
            caller.map(|caller| registers.map(|it| caller.registers[it]))
        };
        match call {
            Call::Unmap => match stop.guest.unmapping() {
                Some(unmapping) => {
                    self.segments.unmapping(&unmapping, stop);
                    match unmapping.range.end {
                        // All of an address space goes at `exit` and `execve`.
                        u64::MAX => self.abandon_batched_pages(ledger, stop),
                        _ => mappings::unmapping(unmapping.first, unmapping.range, ledger, stop),
                    }
                }
                None => stop.lose(ReleaseKind::Munmap, UNREADABLE),
            },
            Call::Remove => _ = self.segments.removing(first, ledger, stop),
            Call::Madvise => {
                if let Some(it) = system_call(stop, [CpuState::RDI, CpuState::RSI, CpuState::RDX]) {
                    mappings::advising(it, ledger, stop);
                }
            }
            Call::VectorMadvise => {
                if let Some(it) = system_call(stop, [CpuState::RSI, CpuState::RDX, R10]) {
                    mappings::advising_ranges(it, ledger, stop);
                }
            }
            Call::Advise => mappings::advising([second, third, fourth], ledger, stop),
            Call::Kfree => self.free_object(first, ledger, stop),
            Call::CacheFree => self.free_object(second, ledger, stop),
            Call::BulkFree => self.free_objects(stop.guest.pointers(third, second), ledger, stop),
            Call::SheafFree => self.free_objects(stop.guest.sheaf_objects(first), ledger, stop),
            Call::PageFree => {
                let block = stop.guest.page_block(first, (second as u32).into());
                self.free_pages(block.map(|it| vec![it]), ledger, stop);
            }
            Call::BatchFree => self.free_pages(stop.guest.folio_batch(first), ledger, stop),
            Call::ListFree => self.free_pages(stop.guest.page_list(first), ledger, stop),
            Call::ArrayFree => {
                self.free_pages(stop.guest.last_references(first, second), ledger, stop);
            }
            Call::AreaUnmap if second as u32 == 0 => {}
            Call::Vfree | Call::AreaUnmap => self.free_area(first, ledger, stop),
            Call::QueueCallback => self.deferred.queue_callback(first, second, stop),
            // Some kernels pass the offset of the `rcu_head` in place of the allocation's address.
            Call::QueueFree if second < PAGE => {
                self.queue_free(first.wrapping_sub(second), ledger, stop);
            }
            Call::QueueFree => self.queue_free(second, ledger, stop),
            Call::SystemCallEnd => {
                ledger.end_calls(Until::SystemCallEnds, stop);
                self.stacks.system_call_ends(ledger, stop);
            }
            Call::InterruptEnd => self.stacks.interrupt_ends(first, ledger, stop),
            Call::TaskEnd => stacks::task_ends(ledger, stop),
        }
    }

    fn free_objects(&mut self, objects: Option<Vec<u64>>, ledger: &mut Ledger, stop: &mut Stop) {
        match objects {
            Some(objects) => (objects.iter()).for_each(|&it| self.free_object(it, ledger, stop)),
            None => stop.lose(ReleaseKind::Slab, UNREADABLE),
        }
    }

    /// A large `kmalloc` is not in a slab. It is seen when its pages are freed.
    fn free_object(&mut self, pointer: u64, ledger: &mut Ledger, stop: &mut Stop) {
        if !stop.guest.is_direct(pointer) {
            return;
        }
        let object = match stop.guest.is_in_slab(pointer) {
            Some(false) => return,
            Some(true) => stop.guest.slab_object(pointer),
            None => None,
        };
        let Some(object) = object else {
            return stop.lose(ReleaseKind::Slab, UNREADABLE);
        };
        let queued_by = self.deferred.take_free(object.extent.start);
        if let Some(captured) = capture(ReleaseKind::Slab, [object.extent.clone()], ledger, stop) {
            let region = stop.guest.cache_name(&object).map(|it| Region::slab(&it));
            let outcome = Outcome::Slab {
                link: object.link,
                is_known_to_wipe: stop.guest.zeroes_on_free(),
            };
            self.begin(captured, (queued_by, region), outcome, ledger, stop);
        }
    }

    fn free_pages(
        &mut self,
        blocks: Option<Vec<Range<u64>>>,
        ledger: &mut Ledger,
        stop: &mut Stop,
    ) {
        let Some(blocks) = blocks else {
            return stop.lose(ReleaseKind::Pages, UNREADABLE);
        };
        let queued = blocks.iter().map(|it| self.deferred.take_free(it.start));
        let queued_by = queued.fold(None, Option::or);
        if let Some(captured) = capture(ReleaseKind::Pages, blocks, ledger, stop) {
            self.begin(captured, (queued_by, None), Outcome::Pages, ledger, stop);
        }
    }

    /// The pages of a dying address space are seen as they are freed. But some kernels leave the
    /// newest in a batch, for whoever fills it to free at some later time. Those count at once.
    fn abandon_batched_pages(&mut self, ledger: &mut Ledger, stop: &mut Stop) {
        let Some(pages) = stop.guest.batched_private_pages() else {
            return stop.lose(ReleaseKind::Pages, UNREADABLE);
        };
        if let Some(captured) = capture(ReleaseKind::Pages, pages, ledger, stop) {
            self.begin(captured, (None, None), Outcome::MayUnmap, ledger, stop);
        }
    }

    /// If the area cannot be read, its pages are still seen as they are freed.
    fn free_area(&mut self, address: u64, ledger: &mut Ledger, stop: &mut Stop) {
        let Some(extent) = (address != 0)
            .then(|| stop.guest.vmalloc_extent(address))
            .flatten()
        else {
            return;
        };
        // In an interrupt, `vfree` only asks a worker to call it again.
        if stop.guest.task().is_some_and(|task| task.in_interrupt) {
            return self.queue_free(address, ledger, stop);
        }
        let queued_by = self.deferred.take_free(address);
        if let Some(captured) = capture(ReleaseKind::Vfree, [extent], ledger, stop) {
            self.begin(captured, (queued_by, None), Outcome::Unmapped, ledger, stop);
        }
    }

    fn queue_free(&mut self, address: u64, ledger: &Ledger, stop: &mut Stop) {
        let guest = &stop.guest;
        let extent = match guest.is_direct(address) {
            true if guest.is_in_slab(address) == Some(true) => {
                guest.slab_object(address).map(|object| object.extent)
            }
            // Large allocations are rare, so theirs are remembered without a look at the taint.
            true => return self.deferred.queue_free(address, stop),
            false => guest.vmalloc_extent(address),
        };
        let mut parts = extent.into_iter().flat_map(|it| stop.kernel_parts(it));
        let is_of_interest = parts.any(|part| ledger.may_hold_secret(&part, stop));
        drop(parts);
        if is_of_interest {
            self.deferred.queue_free(address, stop);
        }
    }

    fn begin(
        &self,
        captured: Captured,
        (queued_by, region): (Option<ContextId>, Option<Region>),
        outcome: Outcome,
        ledger: &mut Ledger,
        stop: &mut Stop,
    ) {
        let queued_by = queued_by.or(self.deferred.callback_queued_by(captured.task));
        let context = queued_by.unwrap_or_else(|| stop.scene.context());
        let holder = Holder {
            owner: (captured.kind != ReleaseKind::Pages).then_some(Owner::Kernel),
            region,
            ..Holder::default()
        };
        let end = stop.until_return().map(|until| (until, outcome));
        ledger.begin(captured, (context, holder), end, stop);
    }
}

fn capture(
    kind: ReleaseKind,
    ranges: impl IntoIterator<Item = Range<u64>>,
    ledger: &Ledger,
    stop: &mut Stop,
) -> Option<Captured> {
    let parts = ranges.into_iter().flat_map(|it| stop.kernel_parts(it));
    let parts = Vec::from_iter(parts.filter(|part| ledger.may_hold_secret(part, stop)));
    ledger.capture(kind, parts, stop)
}
