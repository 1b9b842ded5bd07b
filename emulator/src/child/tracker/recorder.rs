//! Writes tainted accesses to the journal, and thins them out when there are too many.
//!
//! The engine's `Sampler` decides what may go unrecorded. This module keeps QEMU and the journal in
//! step with its decisions. `docs/architecture.md` explains sampling and permits.

use std::sync::Arc;

use linger_introspection::{Kernel, PhysAddr};
use linger_journal::{AccessPart, Journal, Position, Space};
use linger_records::Loss;
use linger_taint_engine::flows::{self, Location, Permit, RegisterSet, Route, Sampler, Sampling};
use linger_taint_engine::tag;

use crate::child::machine::{Machine, PAGE, Ram, Span};
use crate::child::reporter::Losses;

/// An access, as the journal wants to hear of it.
pub struct Logged<'a> {
    pub position: Position,
    pub route: Route,
    pub parts: &'a [AccessPart],
}

/// The destination of a store that a permit could cover.
pub type Sampled = (Location, Span);

pub struct Recorder {
    pub journal: Journal,
    sampler: Sampler,
}

impl Recorder {
    pub fn new(kernel: &Arc<Kernel>, secret_length: usize) -> Self {
        let mut journal = Journal::new(kernel);
        journal.expect_secret(secret_length);
        Self {
            journal,
            sampler: Sampler::new(secret_length),
        }
    }

    pub fn never_sample(&mut self) {
        self.sampler.switch_off();
    }

    /// Tells whether a load of these tags may go unrecorded.
    pub fn may_skip(&self, tags: &[u8]) -> bool {
        self.sampler.may_go_unlogged(tags)
    }

    /// Tells whether a permit could cover a store that replaces the tags `old` with `new`.
    pub fn to_sample(&self, ram: &Ram, span: Span, old: &[u8], new: &[u8]) -> Option<Sampled> {
        (self.may_skip(old) && self.may_skip(new)).then_some(())?;
        let location = ram.locate(span)?;
        (Space::of(location) == Space::Ram).then_some((location, span))
    }

    /// Tells whether the page has such a permit already.
    pub fn has_permit(&self, (location, _): Sampled, old: &[u8], new: &[u8]) -> bool {
        self.sampler.may_store_unlogged(location, old, new)
    }

    pub fn load(&mut self, machine: &mut Machine, access: Logged, tags: &[u8]) {
        let route = self.usable(access.route);
        let mut cpu = machine.running_cpu_at(access.position);
        self.journal.load(&mut cpu, route, access.parts, tags);
        self.count(machine, [tags, &[]], access.position.ns);
    }

    /// `spans` are the parts of the store that lie in RAM.
    pub fn store(
        &mut self,
        machine: &mut Machine,
        access: Logged,
        (old, new): (&[u8], &[u8]),
        sampled: Option<Sampled>,
        spans: impl Iterator<Item = Span>,
    ) {
        let (route, ns) = (self.usable(access.route), access.position.ns);
        let cpu = machine.running_cpu_at(access.position);
        let is_sample = (self.journal).store(&cpu, route, access.parts, new, sampled.is_some());
        if let Some((location, span)) = sampled.filter(|_| is_sample) {
            let permit = self.sampler.grant(location, Permit::needed_for(new));
            machine.ram.set_permit(span, permit);
        } else if tag::union(new) == 0 {
            spans.for_each(|span| self.note_erasure(&machine.ram, span, ns));
        }
        self.count(machine, [old, new], ns);
    }

    /// Must follow each recorded write of clean bytes, as that may have ended a sampled flow.
    pub fn note_erasure(&mut self, ram: &Ram, span: Span, ns: u64) {
        let page = span.page();
        if let Some(location) = ram.locate(page) {
            (self.journal).end_sample_if_clean(location, ram.tags(page), ns);
        }
    }

    /// Afterwards the journal knows a writer for every tainted byte again.
    pub fn revoke_permits(&mut self, ram: &mut Ram, ns: u64) {
        for (location, permit) in self.sampler.revoke_all() {
            let page = ram.span_at(PhysAddr(location.address), PAGE);
            let page = page.expect("only RAM gets a permit");
            ram.set_permit(page, Permit::Nothing);
            (self.journal).settle(location, ram.tags(page), permit == Permit::Write, ns);
        }
    }

    /// A CPU has entered or left the kernel, or changed its address space, so pages may change owner.
    pub fn context_changed(&mut self, machine: &mut Machine) {
        let ns = machine.now_ns();
        self.revoke_permits(&mut machine.ram, ns);
        let next = self.sampler.relax(ns);
        self.change_sampling(machine, next);
    }

    pub fn add_losses(&self, losses: &mut Losses) {
        let [of_noise, of_all] = self.sampler.start_counts();
        let past_budget = self.journal.writes_past_budget();
        losses.add("write past the budget of the flow log", past_budget);
        losses.add(Loss::SAMPLED_DERIVED_WRITERS, of_noise);
        losses.add("burst in which all writers were sampled", of_all);
        (self.journal.compression_losses()).for_each(|kind| losses.add(&kind, 1));
    }

    /// Charges a recorded access, which met these tags, to the sampler's budget.
    fn count(&mut self, machine: &mut Machine, tags: [&[u8]; 2], ns: u64) {
        let next = self.sampler.spend(tags, ns);
        self.change_sampling(machine, next);
    }

    /// While sampling, generated code does not keep the origins of the general registers.
    fn usable(&self, route: Route) -> Route {
        match self.sampler.sampling() {
            Sampling::Nothing => route,
            _ => Route {
                from: route.from.without(RegisterSet::GENERAL),
                to: route.to.without(RegisterSet::GENERAL),
            },
        }
    }

    fn change_sampling(&mut self, machine: &mut Machine, next: Option<Sampling>) {
        if let Some(sampling) = next {
            self.journal.set_incomplete(sampling == Sampling::All);
            for cpu in machine.cpus.all() {
                flows::forget_general_origins(&mut machine.cpus.registers(cpu));
            }
            (machine.qemu.set_sampling)(sampling, self.sampler.noise());
        }
    }
}
