//! Records the faults that Kefence reports, and the taint that their buffers held.

use std::ops::Range;

use linger_introspection::{ContextId, CpuState, KefenceFunctions, VirtAddr};
use linger_journal::{Names, Space};
use linger_records::{CallSite, Fault, FaultReport, FlowId, Frame, HeldSecret};
use linger_scenario_format::limits;
use rustc_hash::FxHashMap;

use crate::event::{Effect, Event};
use crate::family::Family;
use crate::observer::{Heard, Observer};
use crate::scene::Scene;

/// How many stretches are remembered, for all freed buffers together.
const MAX_STRETCHES: usize = 1 << 22;
/// The kernel's word for a use after free.
const KIND_USE_AFTER_FREE: &str = "stale";
/// The kernel's word for the outcome of a fault that it only found when the buffer was freed.
const OUTCOME_FOUND_AT_FREE: &str = "go-on";
/// The kernel's functions that take part in a free have names which start like this.
const FREEING_FUNCTIONS: [&str; 4] = ["kefence_", "report_at_free", "kfree", "kvfree"];

/// The virtual addresses of neighbouring tainted bytes, and the flow that wrote them.
type Stretch = (Range<u64>, Option<FlowId>);

/// A fault whose call stacks have no names yet. They are looked up at the end of the play.
struct UnnamedFault {
    guest_ns: u64,
    report: FaultReport,
    access: ContextId,
    /// The call that freed the buffer, if the kernel could not name it.
    free: Option<ContextId>,
    held: Option<HeldSecret>,
}

pub struct Kefence {
    secret: Option<String>,
    /// This is `None` in a kernel without Kefence.
    functions: Option<KefenceFunctions>,
    /// The taint that each freed buffer held, by the buffer's first page. It has to be noted at the
    /// free, because the kernel then zeroes the buffer.
    freed: FxHashMap<VirtAddr, Vec<Stretch>>,
    stretch_count: usize,
    faults: Vec<UnnamedFault>,
}

impl Kefence {
    pub(crate) fn new(secret: Option<&str>) -> Self {
        Self {
            secret: secret.map(str::to_owned),
            functions: None,
            freed: FxHashMap::default(),
            stretch_count: 0,
            faults: Vec::new(),
        }
    }

    pub fn has_faults(&self) -> bool {
        !self.faults.is_empty()
    }

    pub fn faults(&self, names: &mut Names) -> Vec<Fault> {
        self.faults.iter().map(|it| it.named(names)).collect()
    }

    fn begin(&mut self, scene: &mut Scene) -> Heard {
        self.functions = KefenceFunctions::of(scene.kernel);
        if let Some(functions) = self.functions {
            scene.ask(Effect::ProbeInstruction(functions.report));
            scene.ask(Effect::ProbeInstruction(functions.release));
            if scene.inspector().kefence_counts().reports > 0 {
                return Err("Kefence reported a fault while the guest booted".into());
            }
        }
        Ok(())
    }

    fn note_free(&mut self, scene: &Scene) -> Heard {
        let extent =
            (scene.inspector().guarded_extent()).ok_or("a guarded buffer cannot be read")?;
        let (page, held) = (VirtAddr(extent.start).page(), stretches(scene, extent));
        self.stretch_count += held.len();
        self.stretch_count -= self.freed.remove(&page).map_or(0, |old| old.len());
        if !held.is_empty() {
            self.freed.insert(page, held);
        }
        if self.stretch_count > MAX_STRETCHES {
            return Err(format!(
                "freed guarded buffers held over {MAX_STRETCHES} pieces of taint"
            ));
        }
        Ok(())
    }

    fn note_fault(&mut self, scene: &mut Scene) -> Heard {
        let heard = scene.inspector().kefence_report();
        let heard = heard.ok_or("a report of Kefence cannot be read")?;
        if self.faults.len() == limits::FAULTS {
            return Err(format!("Kefence reported over {} faults", limits::FAULTS));
        }
        let report = heard.report;
        let held = if report.kind == KIND_USE_AFTER_FREE {
            let freed = self.freed.get(&VirtAddr(report.buffer).page());
            freed.and_then(|stretches| self.held(stretches, report.address))
        } else {
            let extent = report.buffer..report.buffer.saturating_add(report.size);
            self.held(&stretches(scene, extent), report.address)
        };
        if let Some(flow) = held.as_ref().and_then(|it| it.flow) {
            scene.journal.cite(flow);
        }
        // Only the return address of the free is left. One byte before it lies the call.
        let at_free = heard.freed_from.map(|return_address| CpuState {
            rip: return_address - 1,
            registers: [0; 16],
            ..heard.cpu
        });
        let mut context = |state: CpuState| scene.journal.context_with(&scene.cpu, &state);
        self.faults.push(UnnamedFault {
            access: context(heard.cpu),
            free: at_free.map(context),
            guest_ns: scene.cpu.position.ns,
            report,
            held,
        });
        Ok(())
    }

    /// Sums up a buffer's taint for a fault at `address`.
    fn held(&self, stretches: &[Stretch], address: u64) -> Option<HeldSecret> {
        let distance = |it: &&Stretch| address.abs_diff(address.clamp(it.0.start, it.0.end - 1));
        let (nearest, flow) = stretches.iter().min_by_key(distance)?;
        Some(HeldSecret {
            secret: self.secret.clone()?,
            tainted_bytes: stretches.iter().map(|(it, _)| it.end - it.start).sum(),
            is_reached: nearest.contains(&address),
            flow: *flow,
        })
    }
}

fn stretches(scene: &Scene, extent: Range<u64>) -> Vec<Stretch> {
    let mut all = Vec::<Stretch>::new();
    for (part, tags) in scene.ram_parts(extent.start, extent.end - extent.start) {
        let writers = (scene.journal).last_writers(Space::Ram.at(part.physical.0), tags);
        let bytes = tags.iter().zip(writers).zip(part.vaddr.0..);
        for ((_, flow), at) in bytes.filter(|((tag, _), _)| **tag != 0) {
            match all.last_mut() {
                Some((range, last)) if (range.end, *last) == (at, flow) => range.end += 1,
                _ => all.push((at..at + 1, flow)),
            }
        }
    }
    all
}

impl UnnamedFault {
    fn named(&self, names: &mut Names) -> Fault {
        let mut report = self.report.clone();
        if let Some(free) = self.free {
            let stack = names.code(free).stack as usize;
            report.freed = names.stacks[stack].first().cloned().map(|frame| CallSite {
                module: frame.object,
                function: frame.function,
                source: frame.source,
            });
        }
        let mut code = names.code(self.access);
        if report.outcome == OUTCOME_FOUND_AT_FREE {
            // The code to blame is the caller of the free, and not the allocator.
            let is_freeing =
                |it: &Frame| (FREEING_FUNCTIONS.iter()).any(|name| it.function.starts_with(name));
            code.stack = names.stack_outside(self.access, is_freeing);
        }
        Fault {
            guest_ns: self.guest_ns,
            report,
            code,
            held: self.held.clone(),
        }
    }
}

impl Observer for Kefence {
    fn hear(&mut self, event: Event, scene: &mut Scene, _: &Family) -> Heard {
        match (event, self.functions) {
            (Event::PlayBegan, _) => self.begin(scene),
            (Event::Reached, Some(it)) if scene.pc() == it.report => self.note_fault(scene),
            (Event::Reached, Some(it)) if scene.pc() == it.release && scene.is_tracking => {
                self.note_free(scene)
            }
            _ => Ok(()),
        }
    }

    fn watches_instruction(&self, pc: u64) -> bool {
        (self.functions).is_some_and(|it| pc == it.report || pc == it.release)
    }
}
