//! Finds the processes that map a page, and what each of them uses it for.

use std::cell::OnceCell;

use linger_records::{Owner, Region, State};
use rustc_hash::FxHashSet;

use super::heaps::Heaps;
use super::java::{as_native, in_java_heap};
use super::stack::Stack;
use super::{Finding, Survey, rest_of_page};
use crate::hotspot::JavaHeap;
use crate::linux::Guest;
use crate::linux::swap::SwapSlot;
use crate::linux::vma::{Mm, VmaKind};
use crate::paging::{Entry, PAGE_SIZES};
use crate::{PhysAddr, Task, VirtAddr};

/// This is enough for every page of an 8 GiB guest to be mapped sixteen times.
const MAX_MAPPINGS: usize = 1 << 25;
const MAX_TASKS: usize = 1 << 16;

pub(super) struct Process<'a> {
    pub task: Task,
    /// The address of each thread's `task_struct`.
    pub threads: Vec<VirtAddr>,
    pub mm: Option<Mm<'a>>,
    heaps: OnceCell<Heaps<'a>>,
    java_heap: OnceCell<Option<JavaHeap<'a>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Mapping<Target> {
    target: Target,
    process: u32,
    address: VirtAddr,
}

/// Maps physical pages and swap slots back to the virtual addresses that refer to them. Each list
/// is sorted.
#[derive(Default)]
struct ReverseMap {
    /// One list for each of `PAGE_SIZES`.
    resident: [Vec<Mapping<PhysAddr>>; PAGE_SIZES.len()],
    swapped: Vec<Mapping<(u8, u64)>>,
}

fn mappings_of<T: Ord>(list: &[Mapping<T>], target: T) -> impl Iterator<Item = &Mapping<T>> {
    let from = &list[list.partition_point(|mapping| mapping.target < target)..];
    from.iter()
        .take_while(move |mapping| mapping.target == target)
}

pub(super) struct Processes<'a> {
    /// Every process and kernel thread, oldest first.
    pub all: Vec<Process<'a>>,
    reverse_map: OnceCell<ReverseMap>,
}

impl<'a> Processes<'a> {
    fn new(guest: &Guest<'a>) -> Self {
        let mut seen = FxHashSet::default();
        let mut all = Vec::new();
        for leader in guest.leaders().unwrap_or_default() {
            let mut threads = guest.threads(leader).unwrap_or_else(|| vec![leader]);
            threads.retain(|&thread| seen.insert(thread));
            if seen.len() > MAX_TASKS {
                break;
            }
            all.extend(guest.task(leader).map(|task| Process {
                task,
                // The main thread may have exited before the others.
                mm: threads.iter().find_map(|&thread| guest.mm(thread)),
                threads,
                heaps: OnceCell::new(),
                java_heap: OnceCell::new(),
            }));
        }
        let reverse_map = OnceCell::new();
        Self { all, reverse_map }
    }

    pub fn tasks(&self) -> impl Iterator<Item = VirtAddr> {
        self.all
            .iter()
            .flat_map(|process| process.threads.iter().copied())
    }

    fn reverse_map(&self) -> &ReverseMap {
        self.reverse_map.get_or_init(|| {
            let mut map = ReverseMap::default();
            let mut budget = MAX_MAPPINGS;
            for (process, mm) in (0..).zip(&self.all).filter_map(|(i, p)| Some((i, p.mm?))) {
                mm.space.visit_user_pages(|address, entry| {
                    budget = budget.checked_sub(1)?;
                    map.add(process, address, entry)
                });
            }
            map.resident
                .iter_mut()
                .for_each(|list| list.sort_unstable());
            map.swapped.sort_unstable();
            map
        })
    }
}

impl ReverseMap {
    fn add(&mut self, process: u32, address: VirtAddr, entry: Entry) -> Option<()> {
        match entry {
            Entry::Page { start, size } => {
                self.resident[PAGE_SIZES.iter().position(|&s| s == size)?].push(Mapping {
                    target: start,
                    process,
                    address,
                });
            }
            Entry::Swapped { device, slot } => self.swapped.push(Mapping {
                target: (device, slot),
                process,
                address,
            }),
            Entry::Table(_) => {}
        }
        Some(())
    }
}

impl<'a> Survey<'a> {
    pub(super) fn processes(&self) -> &Processes<'a> {
        self.processes.get_or_init(|| Processes::new(&self.guest))
    }

    /// Describes the byte at `address` once for each process that maps it.
    pub(super) fn sharers(&self, address: PhysAddr) -> Vec<Finding> {
        let lists = self
            .processes()
            .reverse_map()
            .resident
            .iter()
            .zip(PAGE_SIZES);
        let sharers = lists.flat_map(|(list, size)| {
            mappings_of(list, PhysAddr(address.0 & !(size - 1))).map(|mapping| {
                self.in_process(
                    mapping.process,
                    mapping.address + (address - mapping.target),
                )
            })
        });
        sharers.collect()
    }

    /// Describes the byte at `offset` in a swap slot, once for each process that refers to the
    /// slot.
    pub(super) fn swapped_sharers(&self, slot: SwapSlot, offset: u64) -> Vec<Finding> {
        mappings_of(
            &self.processes().reverse_map().swapped,
            (slot.device, slot.slot),
        )
        .map(|mapping| self.in_process(mapping.process, mapping.address + offset))
        .collect()
    }

    pub(super) fn in_process(&self, process: u32, address: VirtAddr) -> Finding {
        let process = &self.processes().all[process as usize];
        let finding = self.in_runtime(process, address).unwrap_or_else(|| {
            let mut finding = Finding::unknown(u64::MAX);
            finding.holder.owner = Some(Owner::Process);
            finding
        });
        finding
            .at_most(rest_of_page(address.0))
            .task(process.task)
            .at(address)
    }

    fn in_runtime(&self, process: &Process<'a>, address: VirtAddr) -> Option<Finding> {
        let mm = process.mm?;
        match process.java_heap.get_or_init(|| self.java_heap(mm)) {
            Some(heap) if heap.extent.contains(&address) => Some(in_java_heap(heap, address)),
            Some(_) => self.in_mapping(process, address).map(as_native),
            None => self.in_mapping(process, address),
        }
    }

    fn in_mapping(&self, process: &Process<'a>, address: VirtAddr) -> Option<Finding> {
        let guest = &self.guest;
        let mm = process.mm?;
        let vma = mm.vma_at(address)?;
        let whole = |region, state| Finding::new(Owner::Process, region, state, u64::MAX);
        let stack = Stack {
            guest,
            cpus: &self.cpus,
            threads: &process.threads,
            mm,
            vma: &vma,
        };
        let kind = mm.kind(&vma, address)?;
        let otherwise = match kind {
            VmaKind::File => whole(Region::Data, State::Live).path(self.file_path(vma.file?)),
            VmaKind::Pool => return Some(whole(Region::Pool, State::Live)),
            VmaKind::Bss => whole(Region::Data, State::Live)
                .path(mm.executable().and_then(|file| self.file_path(file))),
            VmaKind::MainStack => stack.in_main(address)?,
            VmaKind::Break => whole(Region::Heap, State::Unknown),
            VmaKind::Anonymous => whole(Region::Anon, State::Live),
        };
        let heaps = (process.heaps).get_or_init(|| self.heaps(process.task.pid, mm));
        Some(heaps.describe(
            address,
            (&vma, kind),
            || stack.in_thread(address),
            otherwise,
        ))
    }

    pub(super) fn file_path(&self, file: VirtAddr) -> Option<String> {
        let mut paths = self.paths.borrow_mut();
        paths
            .entry(file)
            .or_insert_with(|| self.guest.file_path(file))
            .clone()
    }
}
