//! The observers of one play, and the order in which they hear an event.

use linger_introspection::{Inspector, PhysAddr};
use linger_scenario_format::script::Script;
use linger_taint_engine::residue::Examiner;

use crate::event::Event;
use crate::exits::Exits;
use crate::family::Family;
use crate::function_snapshots::FunctionSnapshots;
use crate::kefence::Kefence;
use crate::kernel_snapshots::KernelSnapshots;
use crate::key_uses::KeyUses;
use crate::library_rules::LibraryRules;
use crate::lifetimes::HeapLifetimes;
use crate::merges::Merges;
use crate::observer::{Heard, Observer};
use crate::process_probes::ProcessProbes;
use crate::releases::Frees;
use crate::requests::Requests;
use crate::scene::Scene;
use crate::script_ends::ScriptEnds;

/// What the observers are told about a play before it starts.
pub struct Brief<'a> {
    pub script: &'a Script,
    /// The name of the secret that the play follows, if there is one.
    pub secret: Option<&'a str>,
    /// The name of the process whose heap the play measures, if there is one.
    pub measured_process: Option<&'a str>,
    pub memory_mib: u32,
    /// These find what counts in freed memory even without taint, beside the watched values.
    pub sought: Vec<Examiner>,
    /// Whether the key-taking functions are watched.
    pub looks_for_keys: bool,
}

/// When [`Event::Reached`] matters at an address. Allocators are called all the time, and nearly
/// always with nothing tainted, so they have tests that are quicker than an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    None,
    /// It matters if one of the chosen tests finds taint.
    IfTainted {
        /// See [`LibraryRules::may_apply`].
        arguments: bool,
        /// See [`Frees::can_ignore_call`].
        freed: bool,
    },
    Always,
}

pub struct Observers {
    process_probes: ProcessProbes,
    pub family: Family,
    kernel_snapshots: KernelSnapshots,
    pub lifetimes: HeapLifetimes,
    exits: Exits,
    script_ends: ScriptEnds,
    pub frees: Frees,
    function_snapshots: FunctionSnapshots,
    pub kefence: Kefence,
    requests: Requests,
    merges: Merges,
    key_uses: KeyUses,
    pub library_rules: LibraryRules,
}

/// Lists the observers in the order in which they hear an event, borrowed with `&` or `&mut`.
macro_rules! in_order {
    ($all:ident, $($borrow:tt)+) => {
        [
            $($borrow)+ $all.kernel_snapshots as $($borrow)+ dyn Observer,
            $($borrow)+ $all.lifetimes,
            $($borrow)+ $all.exits,
            $($borrow)+ $all.script_ends,
            $($borrow)+ $all.frees,
            $($borrow)+ $all.function_snapshots,
            $($borrow)+ $all.kefence,
            $($borrow)+ $all.requests,
            $($borrow)+ $all.merges,
            $($borrow)+ $all.key_uses,
            $($borrow)+ $all.library_rules,
        ]
    };
}

impl Observers {
    pub fn new(brief: Brief) -> Self {
        Self {
            process_probes: ProcessProbes::default(),
            family: Family::default(),
            kernel_snapshots: KernelSnapshots::default(),
            lifetimes: HeapLifetimes::new(brief.measured_process, brief.memory_mib),
            exits: Exits::new(brief.script, brief.secret),
            script_ends: ScriptEnds::default(),
            frees: Frees::new(brief.script, brief.sought),
            function_snapshots: FunctionSnapshots::default(),
            kefence: Kefence::new(brief.secret),
            merges: Merges::default(),
            library_rules: LibraryRules::default(),
            key_uses: KeyUses::new(brief.looks_for_keys),
            requests: Requests::new(brief.script, brief.secret),
        }
    }

    /// Tells every observer of an event. The effects that are in `scene` afterwards must be carried
    /// out even if there is an error.
    pub fn hear(&mut self, event: Event, scene: &mut Scene) -> Heard {
        self.family.hear(event);
        for observer in in_order!(self, &mut) {
            observer.hear(event, scene, &self.family)?;
        }
        let is_wanted = || in_order!(self, &).iter().any(|it| it.watches_processes());
        if !self.process_probes.is_armed() && is_wanted() {
            self.process_probes.arm(scene)?;
        }
        Ok(())
    }

    /// After [`Event::Reached`], tells whether that instruction also means an event about a process.
    pub fn process_event(&self, scene: &Scene) -> Option<Event<'static>> {
        self.process_probes.event(scene)
    }

    /// The answer holds until the observers next hear an event.
    pub fn interest_in(&self, pc: u64) -> Interest {
        if self.process_probes.watches(pc)
            || (in_order!(self, &).iter()).any(|it| it.watches_instruction(pc))
        {
            return Interest::Always;
        }
        let arguments = self.library_rules.has_function_at(pc);
        match (arguments, self.frees.may_free_at(pc)) {
            (false, false) => Interest::None,
            (arguments, freed) => Interest::IfTainted { arguments, freed },
        }
    }

    pub fn watch_page(&self, vaddr: u64, physical: PhysAddr, guest: &Inspector) -> bool {
        (in_order!(self, &).iter()).any(|it| it.watches_page(vaddr, physical, guest))
    }
}
