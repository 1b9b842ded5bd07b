//! Notices when KSM, the kernel's same-page merging, is about to merge two tainted pages.
//!
//! It frees one of them without copying it, so no flow shows that the page's contents live on.

use linger_introspection::{CpuState, PhysAddr};
use linger_taint_engine::tag;

use crate::event::{Effect, Event};
use crate::family::Family;
use crate::observer::{Heard, Observer};
use crate::scene::{PAGE, Scene};

/// KSM's last test before a merge calls this with the page to free and the page to keep.
const COMPARISON: &str = "memcmp_pages";

#[derive(Default)]
pub struct Merges {
    /// The address of `COMPARISON`, once it is probed.
    probed: Option<u64>,
}

fn note_if_equal(scene: &mut Scene) -> Option<()> {
    let (guest, memory) = (scene.inspector(), scene.cpu.memory);
    let argument = |register: usize| guest.page_at(guest.cpu.registers[register]);
    let (duplicate, kept) = (argument(CpuState::RDI)?, argument(CpuState::RSI)?);
    let bytes = |page: PhysAddr| {
        let mut bytes = [0; PAGE as usize];
        memory.read(page, &mut bytes).then_some(bytes)
    };
    if tag::union(memory.tags_at(duplicate, PAGE as usize)?) != 0
        && bytes(duplicate)? == bytes(kept)?
    {
        scene
            .journal
            .note_merge(duplicate, kept, scene.cpu.position.ns);
    }
    Some(())
}

impl Observer for Merges {
    fn hear(&mut self, event: Event, scene: &mut Scene, _: &Family) -> Heard {
        match event {
            Event::ProgramStarting(_) if self.probed.is_none() => {
                self.probed = scene.kernel.symbol(COMPARISON).map(|it| it.start);
                scene
                    .effects
                    .extend(self.probed.map(Effect::ProbeInstruction));
            }
            Event::Reached if self.watches_instruction(scene.pc()) => _ = note_if_equal(scene),
            _ => {}
        }
        Ok(())
    }

    fn watches_instruction(&self, pc: u64) -> bool {
        self.probed == Some(pc)
    }
}
