//! Feeds damaged copies of real memory, disks and programs to the code that reads them, which must
//! neither panic nor loop for ever. `LINGER_FUZZ_ROUNDS` multiplies the rounds.

use std::cell::Cell;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use fastrand::Rng;
use linger_introspection::{
    Contexts, CpuState, DebugTables, Disk, Inspector, Kernel, Namer, PhysAddr, PhysicalMemory,
    RegisterBank, Survey, Tenancies, VirtAddr, resolve_function,
};
use linger_support::{Answer, PASSWORD, Site, compile};

const RAM_BYTES: u64 = 128 << 20;
const DIRECT_MAP: u64 = 0xffff_8880_0000_0000;
const MAX_READS: u64 = 200_000_000;

fn rounds(usual: u64) -> std::ops::Range<u64> {
    let factor = std::env::var("LINGER_FUZZ_ROUNDS").map_or(1, |it| it.parse().unwrap());
    0..usual * factor
}

/// Memory or a disk in which one word in `rarity` is corrupted, in the same way on every read.
struct Damaged<'a> {
    read: &'a dyn Fn(u64, &mut [u8]) -> bool,
    seed: u64,
    rarity: u64,
    reads: Cell<u64>,
}

impl Damaged<'_> {
    fn damaged(&self, address: u64, buffer: &mut [u8]) -> bool {
        self.reads.update(|count| count + 1);
        assert!(
            self.reads.get() < MAX_READS,
            "a walk does not end, with seed {}",
            self.seed
        );
        if !(self.read)(address, buffer) {
            return false;
        }
        for (at, bytes) in (address..).step_by(8).zip(buffer.chunks_mut(8)) {
            let chance = (at ^ self.seed << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20;
            if chance.is_multiple_of(self.rarity) {
                let mut word = [0; 8];
                word[..bytes.len()].copy_from_slice(bytes);
                let mut hasher = DefaultHasher::new();
                (at, self.seed).hash(&mut hasher);
                let word = mutated(
                    u64::from_le_bytes(word),
                    at,
                    &mut Rng::with_seed(hasher.finish()),
                );
                bytes.copy_from_slice(&word.to_le_bytes()[..bytes.len()]);
            }
        }
        true
    }
}

fn mutated(word: u64, address: u64, random: &mut Rng) -> u64 {
    match random.u8(..8) {
        0 => 0,
        1 => u64::MAX,
        // These two make a list that loops, and a pointer to an unrelated object.
        2 => DIRECT_MAP.wrapping_add(address),
        3 => DIRECT_MAP + random.u64(..RAM_BYTES / 8) * 8,
        4 => word.wrapping_add_signed(random.i64(-64..64)),
        5 => random.u64(..) >> random.u32(..64),
        _ => word ^ 1 << random.u32(..64),
    }
}

impl PhysicalMemory for Damaged<'_> {
    fn read(&self, address: PhysAddr, buffer: &mut [u8]) -> bool {
        self.damaged(address.0, buffer)
    }
}

impl Disk for Damaged<'_> {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.damaged(offset, buffer)
    }
}

/// Boots a guest, and reads its RAM from the file that `state.c` writes, where it is the first block.
fn booted_ram() -> Vec<u8> {
    let site = Site::new();
    let cache = site.cache_without_boots();
    site.write(
        "boot.toml",
        format!("steps = [{{ run = ': {{{{s}}}}' }}, {{ snapshot = 'a' }}]\nguest.memory_mib = 128\nsecrets.s = '{PASSWORD}'"),
    );
    Answer::of(
        site.command(&["run", "boot.toml"])
            .env("LINGER_CACHE", &cache),
    )
    .expect(0);
    let mut entries = fs::read_dir(cache.join("entries")).unwrap().flatten();
    let saved = entries
        .find_map(|it| fs::read(it.path().join("files/machine")).ok())
        .unwrap();
    let number = |at: usize| u64::from_be_bytes(saved[at..at + 8].try_into().unwrap());
    assert_eq!(number(0), RAM_BYTES);
    let mut ram = vec![0; RAM_BYTES as usize];
    for at in (8..)
        .step_by(8 + 4096)
        .take_while(|&at| number(at) != u64::MAX)
    {
        ram[number(at) as usize..][..4096].copy_from_slice(&saved[at + 8..][..4096]);
    }
    ram
}

fn guest() -> linger_guest_images::Guest {
    let cache = linger_support::cache(&[]);
    linger_guest_images::build(&cache, &Default::default()).unwrap()
}

/// Looks up the owners of random addresses, and returns how many of the owners were processes.
fn walk(kernel: &Arc<Kernel>, memory: &Damaged, disk: &Damaged, random: &mut Rng) -> usize {
    let text = kernel.symbol("schedule").unwrap().start;
    let mut cpu = CpuState {
        cr3: kernel
            .image_physical(kernel.symbol("init_top_pgt").unwrap().start)
            .unwrap(),
        ..CpuState::default()
    };
    let (survey, mut processes) = (Survey::new(kernel, memory, &cpu, Some(disk)), 0);
    let (mut tenancies, mut contexts) = (
        Tenancies::new(kernel.clone()),
        Contexts::new(kernel.clone()),
    );
    let mut namer = Namer::new(kernel.clone());
    for _ in 0..1500 {
        let address = random.u64(..RAM_BYTES - 256);
        let holders = survey
            .holders(address..address + 256)
            .into_iter()
            .flat_map(|it| it.1);
        processes += holders.filter(|it| it.pid.is_some()).count();
        cpu.rip = text.wrapping_add_signed(random.i64(-8_000_000..0));
        cpu.registers = std::array::from_fn(|_| DIRECT_MAP + random.u64(..RAM_BYTES / 8) * 8);
        tenancies.take(
            memory,
            &cpu,
            PhysAddr(address),
            VirtAddr(DIRECT_MAP + address),
        );
        let context = contexts.take(memory, disk, &cpu);
        namer.frames(contexts.objects(), contexts.get(context).stack[0]);
    }
    for _ in 0..50 {
        let offset = random.u64(..200 << 20);
        survey.root_disk_holders(offset..offset + 8192);
        survey.swap_holders(offset..offset + 4096);
    }
    survey.register_holder(0, RegisterBank::Vector);
    let inspector = Inspector::new(kernel, memory, cpu);
    inspector.module_symbol("ext4_file_write_iter");
    inspector.process_is_ending();
    for file in inspector.code_files_of("agetty") {
        for entry in contexts.entries(memory, disk, file, "free") {
            namer.frames(contexts.objects(), entry.address);
        }
    }
    processes
}

#[test]
#[ignore = "boots a guest each time; tests/saved/introspection/corruption.rs is its short form"]
fn walks_of_damaged_memory_end() {
    let (ram, guest) = (booted_ram(), guest());
    let kernel = Arc::new(Kernel::load(&fs::read(guest.vmlinux).unwrap()).unwrap());
    let root = File::open(guest.root_disk).unwrap();
    let read_ram =
        |address, buffer: &mut [u8]| PhysicalMemory::read(&ram, PhysAddr(address), buffer);
    let read_disk = |offset, buffer: &mut [u8]| root.read_exact_at(buffer, offset).is_ok();
    for seed in rounds(40) {
        println!("seed {seed}");
        let rarity = [u64::MAX, 30, 300, 3000, 30_000][seed as usize % 5];
        let [memory, disk] =
            [&read_ram as &dyn Fn(u64, &mut [u8]) -> bool, &read_disk].map(|read| Damaged {
                read,
                seed,
                rarity,
                reads: 0.into(),
            });
        let processes = walk(&kernel, &memory, &disk, &mut Rng::with_seed(seed));
        assert!(
            processes > 0 || rarity != u64::MAX,
            "the walks reach nothing"
        );
    }
}

fn damage(bytes: &mut [u8], words: usize, random: &mut Rng) {
    for _ in 0..words {
        let at = random.usize(..bytes.len() / 4 - 2) * 4;
        let word = u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap());
        bytes[at..at + 8].copy_from_slice(&mutated(word, 0, random).to_le_bytes());
    }
}

#[test]
fn damaged_programs_and_kernels_are_read_or_refused() {
    let site = Site::new();
    compile("vault", &site.path("vault"));
    let program = fs::read(site.path("vault")).unwrap();
    let source_files = |bytes: &[u8]| {
        DebugTables::new(bytes, None)
            .unwrap_or_default()
            .source_files()
    };
    assert!(resolve_function(&[&program], "wipe").is_ok() && !source_files(&program).is_empty());
    for seed in rounds(2000) {
        let mut bytes = program.clone();
        damage(
            &mut bytes,
            1 + seed as usize % 40,
            &mut Rng::with_seed(seed),
        );
        _ = (resolve_function(&[&bytes], "wipe"), source_files(&bytes));
    }

    let vmlinux = fs::read(guest().vmlinux).unwrap();
    let loads = rounds(10).filter(|&seed| {
        let mut bytes = vmlinux.clone();
        damage(&mut bytes, 10 << (seed % 10), &mut Rng::with_seed(seed));
        Kernel::load(&bytes)
            .inspect(|it| _ = it.symbol("schedule"))
            .is_ok()
    });
    assert!(loads.count() > 0);
}
