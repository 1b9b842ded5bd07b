//! Reads corrupted copies of a machine. No walk may panic or go on for ever.
//!
//! `LINGER_FUZZ_ROUNDS` multiplies the number of seeds.

use std::cell::Cell;

use fastrand::Rng;
use linger_introspection::{
    Contexts, Disk, Inspector, LastWrite, Namer, PhysAddr, PhysicalMemory, RegisterBank,
    SavedMachine, Survey, Tenancies, VirtAddr,
};
use linger_records::{Owner, State};

use super::{first_holders, marks};
use crate::machines::{IN_PROGRAM, IN_SYSTEM_CALL, fact};

const DIRECT_MAP: u64 = 0xffff_8880_0000_0000;
/// A round that reads more often than this is taken to be stuck in a loop.
const MAX_READS: u64 = 200_000_000;
const OBJECTS: [&str; 8] = [
    "allocated",
    "mmapped",
    "tcache",
    "fast-bin",
    "arena-binned",
    "stack",
    "thread-stack",
    "file",
];
const MARKS: [&str; 8] = [
    "pipe",
    "unix",
    "tcp",
    "pty",
    "message",
    "tmpfs",
    "kept",
    "saved-vector",
];

/// Changes about one aligned word in `rarity`, in the same way each time that the word is read.
struct Corrupted<'a> {
    machine: &'a SavedMachine,
    seed: u64,
    rarity: u64,
    reads: Cell<u64>,
}

impl Corrupted<'_> {
    fn corrupt(&self, start: u64, buffer: &mut [u8]) -> bool {
        self.reads.update(|count| count + 1);
        assert!(self.reads.get() < MAX_READS, "a walk does not end");
        for address in (start & !7..start + buffer.len() as u64).step_by(8) {
            let hash = (address ^ self.seed << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            if !((hash >> 20) + 1).is_multiple_of(self.rarity) {
                continue;
            }
            let (keep, flip) = self.mutation(address, &mut Rng::with_seed(hash));
            for (at, (keep, flip)) in
                (address..).zip(keep.to_le_bytes().into_iter().zip(flip.to_le_bytes()))
            {
                if let Some(byte) = buffer.get_mut(at.wrapping_sub(start) as usize) {
                    *byte = *byte & keep ^ flip;
                }
            }
        }
        true
    }

    /// Returns the bits of the word to keep, and the bits to flip after that.
    fn mutation(&self, address: u64, random: &mut Rng) -> (u64, u64) {
        match random.u8(..7) {
            0 => (0, 0),
            1 => (0, u64::MAX),
            // A pointer to itself makes a list loop.
            2 => (0, DIRECT_MAP + address),
            3 => (
                0,
                DIRECT_MAP + (random.u64(..self.machine.ram.len() as u64) & !7),
            ),
            4 => (0, random.u64(..) >> random.u32(..64)),
            _ => (u64::MAX, 1 << random.u32(..64)),
        }
    }
}

impl PhysicalMemory for Corrupted<'_> {
    fn read(&self, address: PhysAddr, buffer: &mut [u8]) -> bool {
        PhysicalMemory::read(&self.machine.ram, address, buffer) && self.corrupt(address.0, buffer)
    }
}

impl Disk for Corrupted<'_> {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.machine.root_disk.read(offset, buffer) && self.corrupt(offset, buffer)
    }
}

/// Asks every kind of question, and returns how many of `targets` still had a known owner.
fn examine(copy: &Corrupted, targets: &[u64]) -> usize {
    let SavedMachine {
        kernel, cpu, ram, ..
    } = copy.machine;
    let survey = Survey::new(kernel, copy, cpu, Some(copy));
    let inspector = Inspector::new(kernel, copy, *cpu);
    let mut tenancies = Tenancies::new(kernel.clone());
    let mut random = Rng::with_seed(copy.seed);
    let anywhere = Vec::from_iter((0..200).map(|_| random.u64(..ram.len() as u64)));
    for &address in targets.iter().chain(&anywhere) {
        let physical = PhysAddr(address);
        let write = LastWrite {
            tenancy: tenancies.take(copy, cpu, physical, VirtAddr(DIRECT_MAP + address)),
            task: inspector.task(),
            start: Some(physical),
        };
        let mut end = address;
        for (range, holders) in survey.holders_since(address..address + 300, &write, &tenancies) {
            assert!(range.start == end && range.end > end && !holders.is_empty());
            end = range.end;
        }
        assert_eq!(end, address + 300);
    }
    for name in OBJECTS {
        let physical = PhysAddr(fact(&format!("{name} physical")));
        tenancies.take(copy, cpu, physical, VirtAddr(fact(name)));
        inspector.block_size(fact(name));
    }
    survey.root_disk_holders(fact("kept on disk")..fact("kept on disk") + 65536);
    survey.swap_holders(0..1 << 20);
    survey.read_file("/root/kept", 1 << 20);
    survey.register_holder(0, RegisterBank::Vector);
    inspector.module_symbol("ext4_sync_file");
    inspector.code_files_of("objects");

    let (mut contexts, mut namer) = (Contexts::new(kernel.clone()), Namer::new(kernel.clone()));
    let context = contexts.take(copy, copy, cpu);
    for &address in contexts.get(context).stack.iter() {
        assert!(!namer.frames(contexts.objects(), address).is_empty());
    }

    let owner = |&address: &u64| first_holders(survey.holders(address..address + 1))[0].owner;
    (targets.iter().map(owner))
        .filter(|&it| it != Some(Owner::Unknown))
        .count()
}

#[test]
fn every_walk_of_a_corrupted_machine_ends() {
    let objects = OBJECTS.map(|name| fact(&format!("{name} physical")));
    let targets = Vec::from_iter(objects.into_iter().chain(MARKS.into_iter().flat_map(marks)));
    let known = |seed: u64, rarity| {
        println!("seed {seed}, rarity {rarity}");
        let machine = [&IN_SYSTEM_CALL, &IN_PROGRAM][seed as usize % 2];
        let reads = Cell::new(0);
        examine(
            &Corrupted {
                machine,
                seed,
                rarity,
                reads,
            },
            &targets,
        )
    };
    assert_eq!(known(1, u64::MAX), targets.len());
    let factor = std::env::var("LINGER_FUZZ_ROUNDS").map_or(1, |it| it.parse().unwrap());
    let rounds =
        (0..20 * factor).map(|seed| known(seed, [10, 50, 300, 2000, 20_000][seed as usize % 5]));
    let counts = Vec::from_iter(rounds);
    // The corruption must matter, and yet must let the walks get somewhere.
    assert!(
        counts
            .iter()
            .any(|count| (1..targets.len()).contains(count)),
        "{counts:?}"
    );
}

#[test]
fn a_chunk_on_a_looping_free_list_is_unknown_and_never_live() {
    let machine = &*IN_PROGRAM;
    let (pointer, physical) = (fact("tcache"), fact("tcache physical"));
    let mut ram = machine.ram.clone();
    ram[physical as usize..][..8].copy_from_slice(&(pointer ^ pointer >> 12).to_le_bytes());
    let survey = Survey::new(&machine.kernel, &ram, &machine.cpu, None);
    let state = |at: u64| first_holders(survey.holders(at..at + 1))[0].state;
    assert_eq!(state(physical), Some(State::Unknown));
    assert_eq!(state(fact("binned physical")), Some(State::Freed));
}

#[test]
fn ram_that_holds_no_kernel_has_no_owners() {
    let machine = &*IN_PROGRAM;
    for fill in [0, 0xff] {
        let ram = vec![fill; machine.ram.len()];
        let survey = Survey::new(&machine.kernel, &ram, &machine.cpu, None);
        let address = fact("allocated physical");
        let holders = first_holders(survey.holders(address..address + 1));
        assert_eq!(holders[0].owner, Some(Owner::Unknown));
    }
}
