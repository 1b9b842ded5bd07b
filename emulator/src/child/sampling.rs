//! Keeps QEMU and the flow log in step with what the engine's `Sampler` decides.

use linger_taint_engine::flows::{self, Cells, Location, Permit, Route, Sampling};

use super::journal::Space;
use super::memory::Access;
use super::qemu::{PAGE, Span};
use super::session::Session;

impl Session {
    /// Where a store goes, if it is of a kind that a permit would cover.
    pub fn page_to_sample(&self, access: &Access, tags: [&[u8]; 2]) -> Option<(Location, Span)> {
        let ([piece], sampler) = (access.pieces, self.sampler.borrow()) else {
            return None;
        };
        let ram = (piece.ram).filter(|_| tags.iter().all(|tags| sampler.lets_by(tags)))?;
        let at = self.board.locate(&ram)?;
        (Space::of(at) == Space::Ram).then_some((at, ram))
    }

    /// Lets stores like the one of `tags` go unlogged on its page.
    pub fn permit(&self, at: Location, ram: Span, tags: &[u8]) {
        let permit = (self.sampler.borrow_mut()).grant(at, Permit::needed_for(tags));
        ram.set_permit(self.qemu, permit);
    }

    pub fn revoke_permits(&self, ns: u64) {
        let mut journal = self.journal.borrow_mut();
        for (page, permit) in self.sampler.borrow_mut().revoke_all() {
            let ram = (self.board.ram_at(page.address, PAGE)).expect("only RAM gets a permit");
            ram.set_permit(self.qemu, Permit::Nothing);
            journal.settle(page, ram.tags(), permit == Permit::Write, ns);
        }
    }

    /// After a logged write of clean bytes, within one page.
    pub fn note_erasure(&self, ram: Span, ns: u64) {
        let page = ram.page();
        if let Some(at) = self.board.locate(&page) {
            (self.journal.borrow_mut()).end_sample_if_clean(at, page.tags(), ns);
        }
    }

    pub fn count_logged(&self, tags: [&[u8]; 2], ns: u64) {
        let next = self.sampler.borrow_mut().spend(tags, ns);
        self.change_sampling(next);
    }

    pub fn context_changed(&self) {
        let ns = self.qemu.now_ns();
        self.revoke_permits(ns);
        let next = self.sampler.borrow_mut().relax(ns);
        self.change_sampling(next);
    }

    /// Without the general registers, while their origins are not kept.
    pub fn route_to_follow(&self, route: Route) -> Route {
        match self.sampler.borrow().sampling() {
            Sampling::Nothing => route,
            _ => Route {
                from: route.from.without(Cells::GENERAL),
                to: route.to.without(Cells::GENERAL),
            },
        }
    }

    fn change_sampling(&self, next: Option<Sampling>) {
        if let Some(sampling) = next {
            flows::forget_general_origins(&mut self.board.cpu());
            (self.qemu.set_sampling)(sampling, self.sampler.borrow().noise());
        }
    }
}
