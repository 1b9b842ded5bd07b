//! Hears Kefence's reports, and finds what taint their buffers held.

use std::ops::Range;

use linger_introspection::{CpuState, KefenceFunctions, Observer, VirtAddr};
use linger_records::{FlowId, HeldSecret};
use linger_scenario_format::limits;
use rustc_hash::FxHashMap;

use super::session::Session;

/// In all freed buffers together.
const MAX_STRETCHES: usize = 1 << 22;

/// Tainted bytes that one flow wrote, by their virtual addresses.
type Stretch = (Range<u64>, Option<FlowId>);

#[derive(Default)]
pub struct Guards {
    functions: Option<KefenceFunctions>,
    /// What the last buffer that was freed at each first page held. The kernel has zeroed it since.
    freed: FxHashMap<VirtAddr, Vec<Stretch>>,
    stretch_count: usize,
    fault_count: usize,
}

impl Session {
    pub fn listen_to_kefence(&self) {
        let Some(functions) = KefenceFunctions::of(&self.kernel) else {
            return;
        };
        (self.qemu.probe_instruction)(functions.report);
        (self.qemu.probe_instruction)(functions.release);
        self.guards.borrow_mut().functions = Some(functions);
        if self.observer(0).kefence_counts().reports > 0 {
            self.end(Some(
                "Kefence reported a fault while the guest booted".into(),
            ));
        }
    }

    /// At a probed instruction.
    pub fn follow_kefence(&self, pc: u64, site: usize) {
        let Some(functions) = self.guards.borrow().functions else {
            return;
        };
        let result = match pc {
            _ if pc == functions.report => self.note_fault(&self.observer(pc), site),
            _ if pc == functions.release && self.is_tracking.get() => {
                self.note_guarded_free(&self.observer(pc))
            }
            _ => Ok(()),
        };
        result.unwrap_or_else(|problem| self.end(Some(problem)));
    }

    fn note_guarded_free(&self, observer: &Observer) -> Result<(), String> {
        let extent = (observer.guarded_extent()).ok_or("a guarded buffer cannot be read")?;
        let (page, held) = (
            VirtAddr(extent.start).page(),
            self.stretches(observer, extent),
        );
        let guards = &mut *self.guards.borrow_mut();
        guards.stretch_count += held.len();
        guards.stretch_count -= guards.freed.remove(&page).map_or(0, |old| old.len());
        guards
            .freed
            .extend((!held.is_empty()).then_some((page, held)));
        match guards.stretch_count <= MAX_STRETCHES {
            true => Ok(()),
            false => Err(format!(
                "freed guarded buffers held over {MAX_STRETCHES} pieces of taint"
            )),
        }
    }

    fn note_fault(&self, observer: &Observer, site: usize) -> Result<(), String> {
        let heard = (observer.kefence_report()).ok_or("a report of Kefence cannot be read")?;
        let (report, guards) = (&heard.report, &mut *self.guards.borrow_mut());
        guards.fault_count += 1;
        if guards.fault_count > limits::FAULTS {
            return Err(format!("Kefence reported over {} faults", limits::FAULTS));
        }
        let held = match &*report.kind {
            "stale" => {
                let freed = guards.freed.get(&VirtAddr(report.buffer).page());
                freed.and_then(|stretches| self.held(stretches, report.address))
            }
            _ => {
                let extent = report.buffer..report.buffer.saturating_add(report.size);
                self.held(&self.stretches(observer, extent), report.address)
            }
        };
        let freer = heard.freed_from.map(|return_address| CpuState {
            rip: return_address - 1,
            registers: [0; 16],
            ..heard.cpu
        });
        self.at(self.qemu.position_at(site), |moment| {
            (self.journal.borrow_mut()).note_fault(moment, heard.report, (heard.cpu, freer), held);
        });
        Ok(())
    }

    fn stretches(&self, observer: &Observer, extent: Range<u64>) -> Vec<Stretch> {
        let (mut all, journal) = (Vec::<Stretch>::new(), self.journal.borrow());
        let pages = self.pages_of(observer, extent.start, extent.end - extent.start);
        for (start, ram) in pages.filter_map(|(start, ram)| Some((start, ram?))) {
            let Some(location) = self.board.locate(&ram) else {
                continue;
            };
            let writers = journal.last_writers(location, ram.tags());
            let bytes = ram.tags().iter().zip(writers).zip(start..);
            for ((_, flow), at) in bytes.filter(|((tag, _), _)| **tag != 0) {
                match all.last_mut() {
                    Some((range, last)) if (range.end, *last) == (at, flow) => range.end += 1,
                    _ => all.push((at..at + 1, flow)),
                }
            }
        }
        all
    }

    fn held(&self, stretches: &[Stretch], address: u64) -> Option<HeldSecret> {
        let distance = |it: &&Stretch| address.abs_diff(address.clamp(it.0.start, it.0.end - 1));
        let (nearest, flow) = stretches.iter().min_by_key(distance)?;
        Some(HeldSecret {
            secret: self.secret_name.clone()?,
            tainted_bytes: stretches.iter().map(|(it, _)| it.end - it.start).sum(),
            is_reached: nearest.contains(&address),
            flow: *flow,
        })
    }
}
