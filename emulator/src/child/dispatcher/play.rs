//! Joins the parts of one play: tells the observers what happens, and does what they ask for.

use std::path::PathBuf;
use std::sync::Arc;

use linger_introspection::{Inspector, Kernel, PhysAddr, VirtAddr};
use linger_journal::{DeviceWriter, Position, Space};
use linger_observers::{
    Brief, Effect, Event, Heard, MemoryAccess, Observers, RamPart, Scene, SnapshotKind,
};

use super::probes::Probes;
use super::reentry::{self, Notice};
use super::steps::Steps;
use crate::child::debugging::Searcher;
use crate::child::keys::{Births, UsedKeys};
use crate::child::machine::{Machine, Span};
use crate::child::qemu::{CodeSite, Translator};
use crate::child::reporter::Reporter;
use crate::child::snapshots::{FollowedSecret, Snapshots, Subject};
use crate::child::tracker::{Access, Dma, Tracker};
use crate::job::{Job, Tracking};
use crate::protocol::{BREAK_RULE_VARIABLE, Report};

pub struct Play {
    pub kernel: Arc<Kernel>,
    pub vmlinux: PathBuf,
    pub module_folders: Vec<PathBuf>,
    /// The name of the secret that this play follows.
    pub secret: Option<String>,
    pub machine: Machine,
    pub translator: Translator,
    pub tracker: Tracker,
    pub snapshots: Snapshots,
    pub observers: Observers,
    /// This is `None` if the play does not look for keys.
    pub used_keys: Option<UsedKeys>,
    pub births: Births,
    /// Until an observer asks for it, none of them is told of accesses to memory.
    pages_are_probed: bool,
    pub probes: Probes,
    /// If this is false, no snapshot is taken and no release is examined.
    pub makes_rows: bool,
    pub searcher: Option<Searcher>,
    pub steps: Steps,
    pub reporter: Reporter,
}

/// The parts of a play that depend on the secret which it follows.
struct Followers {
    secret: Option<String>,
    tracker: Tracker,
    snapshots: Snapshots,
    observers: Observers,
    used_keys: Option<UsedKeys>,
    births: Births,
}

impl Followers {
    fn new(
        job: &Job,
        (followed, is_first): (Option<FollowedSecret>, bool),
        kernel: &Arc<Kernel>,
        machine: &Machine,
    ) -> Self {
        let secret = followed.map(|it| it.secret);
        let traced = followed.and_then(|it| it.traced);
        let looks_for_keys = job.finds_material && traced.is_none();
        let places = traced
            .iter()
            .flat_map(|it| &it.places)
            .map(|it| it.1.clone());
        let mut tracker = Tracker::new(kernel, machine, secret.map_or(0, |it| it.value.len()));
        if job.tracking == Tracking::Unsampled {
            tracker.recorder.never_sample();
        }
        let births = Births::new(places.collect());
        (tracker.recorder.journal).expect_secret(births.end_of_positions());
        // A key that is only ever in registers has no birth, and is left to the search.
        tracker.has_entered = traced.is_some();
        secret.inspect(|it| {
            tracker
                .public_positions
                .clone_from(&it.decoded.public_positions)
        });
        Self {
            secret: secret.map(|it| it.name.clone()),
            tracker,
            used_keys: looks_for_keys.then(UsedKeys::default),
            births,
            snapshots: Snapshots::new(job, kernel, followed, is_first),
            observers: Observers::new(Brief {
                sought: (followed.filter(|_| job.finds_material))
                    .map_or_else(Vec::new, FollowedSecret::sought),
                looks_for_keys,
                script: &job.script,
                secret: secret.map(|it| it.name.as_str()),
                measured_process: job.script.lifetimes.as_deref().filter(|_| is_first),
                memory_mib: job.hardware.memory_mib,
            }),
        }
    }
}

impl Play {
    pub fn new(
        job: &Job,
        followed: (Option<FollowedSecret>, bool),
        kernel: Arc<Kernel>,
        machine: Machine,
        mut reporter: Reporter,
    ) -> Self {
        let broken = std::env::var(BREAK_RULE_VARIABLE).ok();
        if let Some(name) = &broken {
            (reporter.losses).add(&format!("rule broken on purpose: {name}"), 1);
        }
        let opcodes = machine.qemu.vocabulary().opcodes;
        let followers = Followers::new(job, followed, &kernel, &machine);
        Self {
            vmlinux: job.hardware.vmlinux.clone(),
            module_folders: job.hardware.module_folders.clone(),
            translator: Translator::new(*machine.cpus.layout(), opcodes, broken.as_deref()),
            secret: followers.secret,
            tracker: followers.tracker,
            used_keys: followers.used_keys,
            births: followers.births,
            snapshots: followers.snapshots,
            observers: followers.observers,
            steps: Steps::default(),
            pages_are_probed: false,
            probes: Probes::default(),
            makes_rows: true,
            searcher: None,
            kernel,
            machine,
            reporter,
        }
    }

    /// Turns a copy of a trunk into a play. Nothing may have been tracked or have faulted so far.
    pub fn follow(
        &mut self,
        job: &Job,
        followed: (Option<FollowedSecret>, bool),
        mut reporter: Reporter,
    ) -> Heard {
        reporter.losses.extend(&self.reporter.losses);
        self.reporter = reporter;
        // The set-up has shown which process is the agent.
        let family = std::mem::take(&mut self.observers.family);
        Followers {
            secret: self.secret,
            tracker: self.tracker,
            snapshots: self.snapshots,
            observers: self.observers,
            used_keys: self.used_keys,
            births: self.births,
        } = Followers::new(job, followed, &self.kernel, &self.machine);
        self.observers.family = family;
        self.announce(Event::PlayBegan, CodeSite::NONE)
    }

    /// Gives the observers, and their view of the running CPU at `position`.
    pub fn scene(&mut self, position: Position) -> (&mut Observers, Scene<'_>) {
        // The observers may want other addresses afterwards.
        self.probes.interests.forget();
        let scene = Scene {
            kernel: &self.kernel,
            clock_ns: self.machine.now_ns(),
            cpu: self.machine.running_cpu_at(position),
            is_tracking: self.tracker.is_on,
            journal: &mut self.tracker.recorder.journal,
            effects: Vec::new(),
        };
        (&mut self.observers, scene)
    }

    /// Tells the observers of an event, and carries out their effects.
    pub fn announce(&mut self, event: Event, site: CodeSite) -> Heard {
        self.announce_at(event, self.machine.position(site))
    }

    pub fn announce_at(&mut self, event: Event, position: Position) -> Heard {
        self.settle_births();
        let (observers, mut scene) = self.scene(position);
        let heard = observers.hear(event, &mut scene);
        for effect in scene.effects {
            self.carry_out(effect, position)?;
        }
        self.probes.set(self.machine.qemu);
        heard
    }

    fn carry_out(&mut self, effect: Effect, position: Position) -> Heard {
        let machine = &mut self.machine;
        match effect {
            Effect::ProbeInstruction(pc) => self.probes.add_instruction(pc),
            Effect::ProbeFunction(start) => self.probes.add_function(start),
            Effect::ProbePages => {
                self.pages_are_probed = true;
                (machine.qemu.probed_pages_changed)();
            }
            Effect::ProbePage(address) => {
                if let Some(span) = machine.ram.span_at(address, 1) {
                    machine.ram.probe_page(span);
                }
            }
            Effect::Snapshot { name, kind } => self.take_snapshot(&name, kind, position)?,
            Effect::Declare(secret) => self.reporter.send(&Report::Born(secret)),
            Effect::KeyUsed(used) => self.note_call_with_key(used)?,
            Effect::Taint(parts, pc) => {
                self.tracker
                    .taint(machine, &parts, Position { pc, ..position })
            }
            Effect::Release(_) if !self.makes_rows => {}
            Effect::Release(freed) => {
                let subject = Subject {
                    machine,
                    tracker: &mut self.tracker,
                    family: &self.observers.family,
                    heaps: self.observers.frees.heap_histories(),
                    position,
                };
                (self.snapshots).note_release(freed, subject, &mut self.reporter);
                self.note_shaped_keys()?;
            }
            Effect::Loss(kind) => self.reporter.losses.add(&kind, 1),
            Effect::Overwrite(parts, value) => self.overwrite(&parts, &value),
            Effect::MakePublic(parts) => self.make_public(&parts),
        }
        Ok(())
    }

    /// This may only be called between translated blocks.
    pub fn begin_tracking(&mut self) -> Heard {
        self.tracker.turn_on(&self.machine);
        self.announce(Event::TrackingBegan, CodeSite::NONE)
    }

    pub fn take_snapshot(&mut self, name: &str, kind: SnapshotKind, position: Position) -> Heard {
        if !self.makes_rows {
            return Ok(());
        }
        self.settle_births();
        let subject = Subject {
            machine: &mut self.machine,
            tracker: &mut self.tracker,
            family: &self.observers.family,
            heaps: self.observers.frees.heap_histories(),
            position,
        };
        (self.snapshots).take(name, kind, subject, &mut self.reporter)?;
        self.note_shaped_keys()
    }

    fn overwrite(&mut self, parts: &[RamPart], mut value: &[u8]) {
        for part in parts {
            let span = self.machine.ram.span_at(part.physical, part.size);
            let span = span.expect("the observer found it in RAM");
            let (bytes, rest) = value.split_at(part.size);
            self.machine.ram.bytes_mut(span).copy_from_slice(bytes);
            value = rest;
        }
    }

    fn make_public(&mut self, parts: &[RamPart]) {
        let (ns, ram, mut bytes) = (self.machine.now_ns(), &mut self.machine.ram, Vec::new());
        for part in parts {
            let span = ram.span_at(part.physical, part.size);
            let span = span.expect("the observer found it in RAM");
            bytes.extend_from_slice(ram.bytes(span));
            self.tracker.clear(ram, span, ns);
        }
        self.snapshots.note_public(&bytes);
    }

    /// The running process has written to the control device, so it is the agent.
    pub fn note_agent(&mut self) {
        let (machine, kernel) = (&self.machine, &self.kernel);
        self.observers.family.note_agent(|| {
            let cpu = machine.cpus.state(machine.cpus.running(), 0);
            Inspector::new(kernel, &machine.ram, cpu).task()
        });
    }

    pub fn is_page_watched(&self, vaddr: u64, physical: u64) -> bool {
        let cpus = &self.machine.cpus;
        let guest = Inspector::new(
            &self.kernel,
            &self.machine.ram,
            cpus.state(cpus.running(), 0),
        );
        self.births.watches_page(physical)
            || (self.searcher.as_ref()).is_some_and(|it| it.watches_page(vaddr))
            || self.pages_are_probed && self.observers.watch_page(vaddr, PhysAddr(physical), &guest)
    }

    pub fn access(&mut self, access: &Access, is_store: bool) -> Heard {
        // The timer's interrupt handler reaches a device, however busy the guest is otherwise.
        if access.pieces[0].ram.is_none() {
            self.reporter.progress(|| self.machine.now_ns());
            self.hear_clock();
            self.follow_new_kernel();
        }
        self.offer_to_search(|it, play| {
            let made = (access.vaddr, access.size(), is_store);
            it.access(made, access.site, (&play.kernel, &play.machine))
        });
        if self.pages_are_probed {
            self.announce_access(access, is_store)?;
            // That may have taken a snapshot, after QEMU noted the store and before it makes it.
            let written = access
                .pieces
                .iter()
                .filter_map(|it| it.ram.filter(|_| is_store));
            written.for_each(|span| self.machine.ram.note_write(span));
        }
        if is_store && self.births.has_places() {
            (self.births).hear_store(access, &mut self.machine, &mut self.tracker);
        }
        match is_store {
            true => self.tracker.store(&mut self.machine, access),
            false => self.tracker.load(&mut self.machine, access),
        }
        Ok(())
    }

    fn announce_access(&mut self, access: &Access, is_store: bool) -> Heard {
        let (mut in_ram, mut count) = ([RamPart::default(); 2], 0);
        for (piece, within) in access.parts().filter(|(piece, _)| piece.ram.is_some()) {
            in_ram[count] = RamPart {
                vaddr: VirtAddr(access.vaddr) + within.start as u64,
                physical: PhysAddr(piece.physical),
                size: piece.size,
            };
            count += 1;
        }
        let heard = MemoryAccess {
            vaddr: access.vaddr,
            size: access.size(),
            is_store,
            in_ram: &in_ram[..count],
        };
        self.announce(Event::Accessed(&heard), access.site)
    }

    /// Tells whether the transfer stayed within its endpoint.
    pub fn dma(&mut self, dma: Dma) -> Result<bool, String> {
        self.settle_births();
        let is_done = self.tracker.dma(&mut self.machine, dma).is_some();
        if is_done && !dma.to_device {
            self.announce_overwritten(dma.ram)?;
        }
        Ok(is_done)
    }

    fn announce_overwritten(&mut self, span: Span) -> Heard {
        if !self.pages_are_probed {
            return Ok(());
        }
        for part in span.by_page() {
            if let Some(at) = self
                .machine
                .ram
                .locate(part)
                .filter(|&it| Space::of(it) == Space::Ram)
            {
                let (start, size) = (PhysAddr(at.address), part.size());
                self.announce(Event::Overwritten { start, size }, CodeSite::NONE)?;
            }
        }
        Ok(())
    }

    pub fn handle(&mut self, notice: Notice) -> Heard {
        let ns = self.machine.now_ns();
        match notice {
            Notice::NicStored { range, from } => {
                let to = Space::Nic.at(range.start as u64);
                let devices = &mut self.machine.devices;
                let entering = devices.nic.stored(range, from, &devices.wire.incoming);
                self.tracker.enter(DeviceWriter::Ne2000, ns, to, entering);
            }
            Notice::RamWritten(span) => {
                self.announce_overwritten(span)?;
                self.tracker.clear(&mut self.machine.ram, span, ns);
            }
            Notice::RamRead(span) => self.tracker.read_without_tags(&self.machine.ram, span),
            Notice::Received(dma) => _ = self.dma(dma)?,
            Notice::ContextChanged => self.tracker.recorder.context_changed(&mut self.machine),
        }
        Ok(())
    }

    /// Must follow each call into QEMU that may call back.
    pub fn handle_waiting_notices(&mut self) -> Heard {
        (reentry::take_waiting().into_iter()).try_for_each(|notice| self.handle(notice))
    }
}
