//! Sets the probes that the observers ask for, and decides quickly whether one that fires matters.

use linger_introspection::{CodeAddress, ReleaseInspector};
use linger_observers::{Event, Heard, Interest, LibraryRules};
use rustc_hash::FxHashSet;

use super::interests::Interests;
use super::play::Play;
use crate::child::machine::Machine;
use crate::child::qemu::{CodeSite, Qemu};

#[derive(Default)]
pub struct Probes {
    pub interests: Interests,
    /// The address of each probed function in its own file. Which file is left out, since one page of
    /// code may be reached through two files, as under overlayfs.
    functions: FxHashSet<u64>,
    /// These wait for [`Self::set`], since QEMU takes them faster together.
    new_instructions: Vec<u64>,
    new_functions: Vec<u64>,
}

impl Probes {
    pub fn add_instruction(&mut self, pc: u64) {
        self.new_instructions.push(pc);
    }

    pub fn add_function(&mut self, start: CodeAddress) {
        if self.functions.insert(start.offset()) {
            self.new_functions.push(start.offset());
        }
    }

    pub fn set(&mut self, qemu: Qemu) {
        if !self.new_instructions.is_empty() {
            qemu.probe(&std::mem::take(&mut self.new_instructions));
        }
        if !self.new_functions.is_empty() {
            qemu.probe_function_starts(&std::mem::take(&mut self.new_functions));
        }
    }
}

impl Play {
    pub fn may_be_probed_function(&mut self, pc: u64) -> bool {
        let (machine, contexts) = (&self.machine, &mut self.tracker.recorder.journal.contexts);
        let view = (&machine.ram as _, machine.cpus.running().0);
        let code = contexts.code_at(view, machine.root_disk(), pc);
        code.is_none_or(|it| self.probes.functions.contains(&it.offset()))
    }

    /// The CPU is at a probed instruction, or at any other with the same offset in its page.
    #[inline]
    pub fn probe(&mut self, pc: u64, site: CodeSite) -> Heard {
        if self.searcher.is_some() {
            self.offer_to_search(|it, play| {
                it.instruction(pc, site, (&play.kernel, &play.machine))
            });
        }
        let (observers, cpus) = (&self.observers, &mut self.machine.cpus);
        let interest = self.probes.interests.at(pc, || observers.interest_in(pc));
        let matters = match interest {
            Interest::None => false,
            Interest::Always => true,
            Interest::IfTainted { arguments, freed } => {
                arguments && LibraryRules::may_apply(&cpus.registers(cpus.running()))
                    || freed && !self.frees_only_clean_memory(pc)
            }
        };
        match matters {
            true => self.announce_reached(site),
            false => Ok(()),
        }
    }

    #[inline(never)]
    fn frees_only_clean_memory(&self, pc: u64) -> bool {
        let Machine { cpus, ram, .. } = &self.machine;
        let guest = ReleaseInspector::new(&self.kernel, ram, cpus.state(cpus.running(), pc));
        // The kernel may have moved.
        !self.steps.is_rebooting && self.observers.frees.can_ignore_call(&guest, ram)
    }

    #[inline(never)]
    fn announce_reached(&mut self, site: CodeSite) -> Heard {
        self.follow_new_kernel();
        let position = self.machine.position(site);
        self.announce_at(Event::Reached, position)?;
        let (observers, scene) = self.scene(position);
        match observers.process_event(&scene) {
            Some(event) => self.announce_at(event, position),
            None => Ok(()),
        }
    }
}
