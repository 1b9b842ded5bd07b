//! The interface that every observer has.

use linger_introspection::{Inspector, PhysAddr};

use crate::event::Event;
use crate::family::Family;
use crate::scene::Scene;

/// An error is a message for the user. It ends the play, which then has no verdict.
pub type Heard = Result<(), String>;

pub trait Observer {
    /// Every observer hears every event, including those that another observer asked for.
    fn hear(&mut self, event: Event, scene: &mut Scene, family: &Family) -> Heard;

    /// Tells whether [`Event::Reached`] may matter at this address. Most probes fire at unrelated
    /// code with the same page offset, so this must be quick.
    fn watches_instruction(&self, _pc: u64) -> bool {
        false
    }

    /// Tells whether [`Event::Accessed`] is needed for this page.
    fn watches_page(&self, _vaddr: u64, _physical: PhysAddr, _guest: &Inspector) -> bool {
        false
    }

    /// Tells whether events about processes, such as [`Event::Forked`], are needed. They cost time,
    /// so they are only produced once some observer says so.
    fn watches_processes(&self) -> bool {
        false
    }
}
