//! The tracker's state, the start of tracking, and the changes of taint that no access causes.

use std::ops::Range;
use std::sync::Arc;

use linger_introspection::Kernel;
use linger_journal::Position;
use linger_observers::RamPart;
use linger_records::has_position;
use linger_taint_engine::helpers::{CallSites, Transfers, Unmodelled};
use linger_taint_engine::tag;

use super::recorder::Recorder;
use crate::child::machine::{Machine, PAGE, Ram, Span};
use crate::child::qemu::CodeSite;
use crate::child::reporter::Losses;

/// Kernel variables that never take taint. This one is the key of the random generator. Keystrokes
/// feed it, so through address randomisation it would taint every later pointer.
const PUBLIC_SYMBOLS: [&str; 1] = ["base_crng"];

static CLEAN: [u8; PAGE] = [0; PAGE];

fn public_ranges(kernel: &Kernel) -> Vec<Range<u64>> {
    let ranges = PUBLIC_SYMBOLS.iter().filter_map(|name| {
        let symbol = kernel.symbol(name)?;
        let start = kernel.image_physical(symbol.start)?;
        Some(start..start + (symbol.end - symbol.start))
    });
    ranges.collect()
}

pub struct Tracker {
    /// Until this is set, nothing is tainted and QEMU runs its own code unchanged.
    pub is_on: bool,
    /// Whether the secret has entered the machine.
    pub has_entered: bool,
    /// The physical addresses of `PUBLIC_SYMBOLS`.
    pub public: Vec<Range<u64>>,
    /// The positions in a key file that take no taint when a program declares it.
    pub public_positions: Vec<Range<u32>>,
    /// What the translator has noted about each helper call and access in generated code.
    pub sites: CallSites,
    /// For each CPU, the tags that the helper which it is running has yet to move.
    pub(super) transfers: Vec<Transfers>,
    pub recorder: Recorder,
    pub losses: Losses,
}

impl Tracker {
    pub fn new(kernel: &Arc<Kernel>, machine: &Machine, secret_length: usize) -> Self {
        Self {
            is_on: false,
            has_entered: false,
            public: public_ranges(kernel),
            public_positions: Vec::new(),
            sites: CallSites::default(),
            transfers: machine.cpus.all().map(|_| Transfers::default()).collect(),
            recorder: Recorder::new(kernel, secret_length),
            losses: Losses::default(),
        }
    }

    pub fn kernel_has_moved(&mut self, kernel: &Kernel) {
        self.public = public_ranges(kernel);
    }

    /// The running CPU is about to make way for another.
    pub fn end_turn(&mut self, machine: &mut Machine) {
        let position = machine.position(CodeSite::NONE);
        (self.recorder.journal).end_turn(&machine.running_cpu_at(position));
        self.recorder.revoke_permits(&mut machine.ram, position.ns);
    }

    /// This may only be called between translated blocks.
    pub fn turn_on(&mut self, machine: &Machine) {
        self.is_on = true;
        (machine.qemu.start_tracking)();
    }

    /// Moves the tags for one call of a QEMU helper.
    pub fn run_model(&mut self, machine: &mut Machine, site: u32) {
        let cpu = machine.cpus.running();
        let transfers = &mut self.transfers[usize::from(cpu.0)];
        let lost = match (self.sites.get(site)).run(&mut machine.cpus.registers(cpu), transfers) {
            Ok(()) => return,
            Err(Unmodelled::Helper) => "call to a helper with no exact model",
            Err(Unmodelled::Port(port)) => &format!("taint written to port {port:#x}"),
        };
        self.losses.add(lost, 1);
    }

    /// The running instruction has faulted, so its helper will make no more accesses.
    pub fn abandon_instruction(&mut self, machine: &Machine) {
        self.transfers[usize::from(machine.cpus.running().0)].abandon();
    }

    /// Taints the secret that a program has declared. `parts` are its bytes, in order.
    pub fn taint(&mut self, machine: &mut Machine, parts: &[RamPart], position: Position) {
        self.has_entered = true;
        let mut first = 0;
        for part in parts {
            let tag_at = |position| match has_position(&self.public_positions, position as u32) {
                true => 0,
                false => tag::of_position(position),
            };
            let tags = Vec::from_iter((first..first + part.size).map(tag_at));
            let span = machine.ram.span_at(part.physical, part.size);
            machine
                .ram
                .set_tags(span.expect("the observer found it in RAM"), &tags);
            let cpu = machine.running_cpu_at(position);
            (self.recorder.journal).birth(&cpu, (part.physical, part.vaddr), first, &tags);
            first += part.size;
        }
    }

    /// Clears the taint of bytes that a device has overwritten, or a program has declared public.
    pub fn clear(&mut self, ram: &mut Ram, span: Span, ns: u64) {
        for part in span.by_page() {
            if tag::union(ram.tags(part)) == 0 {
                continue;
            }
            ram.set_tags(part, &CLEAN[..part.size()]);
            if let Some(start) = ram.locate(part) {
                self.recorder.journal.erase(start, part.size(), ns);
            }
            self.recorder.note_erasure(ram, part, ns);
        }
    }
}
