//! The state of one play of a script.
//!
//! A call into QEMU can call back, so each part has a cell of its own, and no borrow but the
//! player's is held across such a call.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use linger_introspection::{Kernel, Namer, Survey};
use linger_player::{Player, Progress};
use linger_records::{Direction, Loss, Packet};
use linger_taint_engine::flows::{Location, Sampler};
use linger_taint_engine::helpers::{Sites, Transfers, Unmodelled};
use linger_taint_engine::residue::Examiner;
use linger_taint_engine::tag;

use super::Preparation;
use super::abi::{Position, Qemu};
use super::boot::Sent;
use super::controls::Controls;
use super::devices::{Devices, ROOT_DISK};
use super::family::Family;
use super::faults::Guards;
use super::guest_logs::LoggedValues;
use super::heap::Heap;
use super::hooks::Hooks;
use super::journal::{Device, Journal, Moment};
use super::probes::Probes;
use super::qemu::Board;
use super::requests::Requests;
use super::translator::Translator;
use crate::job::{Event, Failure, Hardware, Tracking};
use crate::protocol::{self, Purpose, Report, Request, Tracked};

/// The key of the kernel's random generator. Keystrokes feed it, and through address
/// randomisation it would taint every later pointer.
const PUBLIC_SYMBOLS: [&str; 1] = ["base_crng"];
/// How long the player takes to react to the guest.
const REACTION_NS: u64 = 50_000;
const MAX_PACKET_BYTES: usize = 256 << 20;
/// Names a TCG op whose rule is to lose all taint, to test that the search notices.
const BREAK_RULE_VARIABLE: &str = "LINGER_BREAK_RULE";

pub struct Session {
    pub qemu: &'static Qemu,
    pub board: Board,
    pub hardware: Hardware,
    pub kernel: Arc<Kernel>,
    /// Physical addresses that are never tainted.
    pub public: Vec<Range<u64>>,
    pub translator: RefCell<Translator>,
    pub sites: RefCell<Sites>,
    pub transfers: RefCell<Transfers>,
    pub devices: RefCell<Devices>,
    pub journal: RefCell<Journal>,
    pub sampler: RefCell<Sampler>,
    /// Each names the snapshot that it takes.
    pub probes: RefCell<Probes<String>>,
    pub examiner: RefCell<Option<Examiner>>,
    /// One for each watched value, and the names of those that have been found.
    pub watchers: RefCell<Vec<Examiner>>,
    pub sighted: RefCell<BTreeSet<String>>,
    pub guest_logs: RefCell<Vec<LoggedValues>>,
    pub family: RefCell<Family>,
    pub hooks: RefCell<Hooks>,
    pub guards: RefCell<Guards>,
    /// From the first step on, if lifetimes are measured.
    pub heap: RefCell<Option<Heap>>,
    measured_process: Option<String>,
    pub requests: RefCell<Requests>,
    pub program_snapshots: Cell<usize>,
    /// The rows of the snapshots so far, and the bytes of their contents.
    pub reported: Cell<(usize, usize)>,
    pub has_too_much_residue: Cell<bool>,
    /// The secret's index in the script, unless it is born in the guest.
    pub declared: Option<usize>,
    pub is_first_play: bool,
    pub is_tracking: Cell<bool>,
    pub has_entered: Cell<bool>,
    pub has_searched_image: Cell<bool>,
    pub secret_name: Option<String>,
    pub save_machines_in: Option<std::path::PathBuf>,
    player: RefCell<Player>,
    losses: RefCell<BTreeMap<String, u64>>,
    packet_bytes: Cell<usize>,
    reports: File,
    purpose: Purpose,
    sent: RefCell<Sent>,
}

impl Session {
    pub fn new(preparation: Preparation, board: Board) -> Self {
        let Preparation {
            qemu,
            request,
            kernel,
            devices,
            reports,
        } = preparation;
        let kernel = Arc::new(kernel);
        let Request { job, purpose } = request;
        let (tracked, is_first_play) = match &purpose {
            Purpose::Boot(_) => (None, false),
            Purpose::Play {
                tracked, is_first, ..
            } => (tracked.clone(), *is_first),
        };
        let secret = tracked.as_ref().map(|tracked| tracked.secret(&job));
        let declared = match tracked {
            Some(Tracked::Declared(index)) => Some(index),
            _ => None,
        };
        let searches = is_first_play && job.tracking != Tracking::Off;
        let watched = job.script.watched.iter().filter(|_| searches);
        let guest_logs = job.script.guest_logs.iter().filter(|_| searches);
        let public = PUBLIC_SYMBOLS.iter().filter_map(|name| {
            let symbol = kernel.symbol(name)?;
            let start = kernel.image_physical(symbol.start)?;
            Some(start..start + (symbol.end - symbol.start))
        });
        let broken = std::env::var(BREAK_RULE_VARIABLE).ok();
        let translator =
            Translator::new(board.layout, qemu.vocabulary().opcodes, broken.as_deref());
        let losses = broken
            .iter()
            .map(|name| (format!("rule broken on purpose: {name}"), 1));
        Self {
            qemu,
            board,
            public: public.collect(),
            journal: Journal::new(&kernel).into(),
            sampler: Sampler::new(secret.map_or(0, |secret| secret.value.len())).into(),
            kernel,
            translator: translator.into(),
            sites: RefCell::default(),
            transfers: RefCell::default(),
            devices: devices.into(),
            probes: Probes::new().into(),
            examiner: secret
                .map(|secret| Examiner::new(&secret.name, &secret.value))
                .into(),
            watchers: RefCell::new(
                watched
                    .map(|it| Examiner::new(&it.name, &it.value))
                    .collect(),
            ),
            sighted: RefCell::default(),
            guest_logs: RefCell::new(guest_logs.cloned().map(LoggedValues::new).collect()),
            family: RefCell::default(),
            hooks: RefCell::default(),
            guards: RefCell::default(),
            heap: RefCell::default(),
            measured_process: job.script.lifetimes.clone().filter(|_| is_first_play),
            requests: Requests::new(&job.script).into(),
            program_snapshots: 0.into(),
            reported: Cell::default(),
            has_too_much_residue: false.into(),
            declared,
            is_first_play,
            is_tracking: false.into(),
            has_entered: false.into(),
            has_searched_image: false.into(),
            secret_name: secret.map(|secret| secret.name.clone()),
            player: Player::new(job.script, declared, job.seed).into(),
            save_machines_in: job.save_machines_in.clone().filter(|_| is_first_play),
            hardware: job.hardware,
            losses: RefCell::new(losses.collect()),
            packet_bytes: 0.into(),
            reports,
            purpose,
            sent: RefCell::default(),
        }
    }

    /// Before the machine first runs.
    pub fn begin(&self) {
        match &self.purpose {
            Purpose::Boot(_) => self.player.borrow_mut().stop_once_booted(),
            Purpose::Play { from, .. } => {
                let restored = self.restore_boot(from, &mut self.player.borrow_mut());
                if let Err(error) = restored {
                    self.end(Some(format!(
                        "cannot restore the booted machine: {error}; run `linger cache prune --all`"
                    )));
                }
                self.listen_to_kefence();
            }
        }
    }

    /// Lets `note` record what the guest sends while it boots.
    pub fn while_booting(&self, note: impl FnOnce(&mut Sent)) {
        if let Purpose::Boot(_) = self.purpose {
            note(&mut self.sent.borrow_mut());
        }
    }

    pub fn is_born(&self) -> bool {
        self.secret_name.is_some() && self.declared.is_none()
    }

    pub fn tick(&self) {
        // A birth comes in the middle of a block, where tracking cannot start.
        if self.is_born() && !self.is_tracking.replace(true) {
            (self.qemu.start_tracking)();
        }
        (self.journal.borrow_mut()).look_at_registers(&self.board.cpu(), self.qemu.now_ns());
        let progress = self.player.borrow_mut().tick(&mut Controls(self));
        match progress {
            Progress::WakeAt(ns) => (self.qemu.wake_at)(ns),
            Progress::Failed(message) => self.end(Some(message)),
            Progress::Done => self.end(match &self.purpose {
                Purpose::Boot(folder) => (self.save_boot(folder, self.sent.take()).err())
                    .map(|error| format!("cannot save the booted machine: {error}")),
                Purpose::Play { .. } => self.what_never_happened(),
            }),
        }
    }

    pub fn begin_step(&self, index: usize) {
        self.report(&Report::Event(Event::StepStarted { index }));
        if index == 0 {
            self.refuse_watched_values_that_exist();
        }
        if let (0, Some(process)) = (index, &self.measured_process) {
            self.heap.replace(Some(Heap::of(process)));
            (self.hook_allocator(process)).unwrap_or_else(|problem| self.end(Some(problem)));
        }
    }

    /// An error if there was nothing to measure.
    fn report_lifetimes(&self) -> Option<String> {
        self.journal.try_borrow().ok()?;
        let lifetimes = self.close_heap(Namer::new(Arc::clone(&self.kernel)))?;
        if lifetimes.sites.is_empty() {
            return Some(format!(
                "no process named {} was seen to call malloc; the name has no folder, and a \
                 static program needs its symbols",
                lifetimes.process
            ));
        }
        self.report(&Report::Lifetimes(lifetimes));
        None
    }

    fn what_never_happened(&self) -> Option<String> {
        let (probes, hooks) = (self.probes.borrow(), self.hooks.borrow());
        if let Some(name) = probes.unfired().chain(hooks.unfired()).next() {
            return Some(format!(
                "the snapshot {name} was armed, but its moment never came"
            ));
        }
        let logs = self.guest_logs.borrow();
        if let Some(empty) = logs.iter().find(|it| it.secret().is_none()) {
            let (name, path) = (&empty.log.name, &empty.log.path);
            return Some(format!(
                "the secret {name} had no value at any snapshot: {path} was empty, or not on the root disk"
            ));
        }
        let name = self
            .secret_name
            .as_ref()
            .filter(|_| !self.has_entered.get())?;
        Some(format!(
            "the secret {name} never entered the guest: no step sent {{{{{name}}}}}"
        ))
    }

    /// Gives the player something that the guest has sent.
    pub fn tell_player(&self, tell: impl FnOnce(&mut Player)) {
        tell(&mut self.player.borrow_mut());
        (self.qemu.wake_at)(self.qemu.now_ns() + REACTION_NS);
    }

    /// Starts tracking if these are the first tags to enter the machine.
    pub fn admit(&self, tags: &[u8]) {
        if self.is_tracking.get() || tag::union(tags) == 0 {
            return;
        }
        if let Some(examiner) = &mut *self.examiner.borrow_mut() {
            self.note_what_exists(examiner);
        }
        self.is_tracking.set(true);
        self.has_entered.set(true);
        (self.qemu.start_tracking)();
    }

    /// Logs that `device` has put bytes with these tags at `to`, from outside the machine.
    pub fn enter(&self, device: Device, to: Location, tags: &[u8]) {
        if self.is_tracking.get() {
            (self.journal.borrow_mut()).enter(device, self.qemu.now_ns(), to, tags);
        }
    }

    /// Lets `log` record what the instruction at `position` does.
    pub fn at<T>(&self, position: Position, log: impl FnOnce(Moment) -> T) -> T {
        (self.journal.borrow_mut()).look_at_registers(&self.board.cpu(), position.ns);
        log(Moment {
            board: &self.board,
            root_disk: &self.devices.borrow().disks[ROOT_DISK],
            position,
        })
    }

    pub fn run_model(&self, site: u32) {
        let (sites, mut transfers) = (self.sites.borrow(), self.transfers.borrow_mut());
        match sites.get(site).run(&mut self.board.cpu(), &mut transfers) {
            Ok(()) => {}
            Err(Unmodelled::Helper) => self.lose("call to a helper with no exact model"),
            Err(Unmodelled::Port(port)) => self.lose(&format!("taint written to port {port:#x}")),
        }
    }

    pub fn record_packet(&self, direction: Direction, content: &[u8], tags: &[u8]) {
        if self.packet_bytes.get() > MAX_PACKET_BYTES {
            return self.lose("packet past the limit of the record");
        }
        self.packet_bytes.update(|bytes| bytes + content.len());
        self.report(&Report::Packet(Packet {
            guest_ns: self.qemu.now_ns(),
            direction,
            content: content.to_vec(),
            tainted: tags.iter().map(|&tag| tag != 0).collect(),
        }));
    }

    pub fn lose(&self, kind: &str) {
        *self.losses.borrow_mut().entry(kind.to_owned()).or_default() += 1;
    }

    pub fn report(&self, report: &Report) {
        if protocol::send(&mut &self.reports, report).is_err() {
            // Nobody is listening any more.
            super::exit(1);
        }
    }

    fn report_history(&self) {
        let has_history = (self.journal.try_borrow_mut())
            .is_ok_and(|journal| self.secret_name.is_some() || journal.has_faults());
        if !has_history {
            return;
        }
        let secret = self.secret_name.as_deref().unwrap_or_default();
        self.revoke_permits(self.qemu.now_ns());
        let journal = self.journal.borrow();
        let survey = Survey::new(&self.kernel, &self.board, &self.board.state(0), None);
        let mut namer = Namer::new(Arc::clone(&self.kernel));
        if self.kernel.has_dwarf
            && let Ok(vmlinux) = std::fs::read(&self.hardware.vmlinux)
        {
            namer = namer.with_kernel_dwarf(&vmlinux);
        }
        let history = journal.history(secret, &self.board.layout, &survey, namer);
        self.report(&Report::History(history));
        let [noise, all] = self.sampler.borrow().spells;
        let losses = [
            (
                "write past the budget of the flow log",
                journal.writes_past_budget(),
            ),
            (
                "burst in which the writers of derived bytes were sampled",
                noise,
            ),
            ("burst in which all writers were sampled", all),
        ];
        let losses = losses.into_iter().filter(|(_, count)| *count > 0);
        (self.losses.borrow_mut()).extend(losses.map(|(kind, count)| (kind.to_owned(), count)));
    }

    pub fn end(&self, failure: Option<String>) -> ! {
        self.report_history();
        let failure = failure.or(self.report_lifetimes());
        if let (Some(name), Ok(examiner)) = (&self.secret_name, self.examiner.try_borrow()) {
            for spelling in examiner.iter().flat_map(Examiner::uncheckable) {
                self.lose(&format!("{name} cannot be checked by search as {spelling}"));
            }
        }
        let (watchers, logs) = (self.watchers.try_borrow(), self.guest_logs.try_borrow());
        let logs = logs.iter().flat_map(|all| all.iter());
        let logged = Vec::from_iter(logs.filter_map(LoggedValues::secret));
        for secret in &logged {
            self.report(&Report::Logged(secret.clone()));
        }
        let watched = watchers
            .iter()
            .flat_map(|all| all.iter().map(Examiner::name));
        for name in watched.chain(logged.iter().map(|it| &*it.name)) {
            if !self.sighted.borrow().contains(name) {
                self.lose(&format!(
                    "{name} was in no snapshot, as a wrong value would not be"
                ));
            }
        }
        let losses = self
            .losses
            .take()
            .into_iter()
            .map(|(kind, count)| Loss { kind, count });
        let console = self.player.try_borrow().map(|player| player.console_tail());
        let console = console.unwrap_or_default();
        let failure = failure.map(|message| Failure { message, console });
        self.report(&Report::End {
            losses: losses.collect(),
            failure,
        });
        super::exit(0)
    }
}
