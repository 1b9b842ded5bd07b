//! Compares linger's account of the whole machine with the kernel's own, in `/proc`.
//!
//! The program copied those files just before the snapshot. `kernel_owners` and `process_owners`
//! compare `kpageflags`, `vmallocinfo`, `kallsyms`, `maps` and `pagemap`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use linger_introspection::{Contexts, CpuState, Namer};
use linger_records::{Holder, Owner, Region, State};

use super::{first_holders, hex};
use crate::machines::{IN_PROGRAM, account_text, fact};

const PAGE: u64 = 4096;

/// Every piece of RAM, with its first holder.
static ALL: LazyLock<Vec<(Range<u64>, Holder)>> = LazyLock::new(|| {
    let pieces = IN_PROGRAM.survey().holders(0..IN_PROGRAM.ram.len() as u64);
    Vec::from_iter((pieces.into_iter()).map(|(range, mut holders)| (range, holders.remove(0))))
});

/// The numbers that follow `label` at the start of a line.
fn numbers<'a>(text: &'a str, label: &'a str) -> impl Iterator<Item = u64> + 'a {
    let rests = text
        .lines()
        .filter_map(move |line| line.trim_start().strip_prefix(label));
    rests.map(|rest| rest.split_whitespace().next().unwrap().parse().unwrap())
}

struct Task {
    pid: u32,
    tid: u32,
    name: String,
    has_memory: bool,
    /// The functions on its kernel stack, without the scheduler's own at the top.
    stack: Vec<String>,
}

fn tasks() -> Vec<Task> {
    let parse = |text: &str| {
        let frames = text.lines().filter_map(|line| line.strip_prefix("[<0>] "));
        Task {
            pid: numbers(text, "Tgid:").next().unwrap() as u32,
            tid: numbers(text, "Pid:").next().unwrap() as u32,
            name: text.lines().next().unwrap()["Name:\t".len()..].to_owned(),
            has_memory: text.contains("VmSize:"),
            stack: frames
                .map(|it| it.split(['+', '.']).next().unwrap().to_owned())
                .collect(),
        }
    };
    account_text("tasks")
        .split_terminator("\n\n")
        .map(parse)
        .collect()
}

/// The lowest address in the live part of each task's kernel stack, by the task's id, and its holder.
fn stack_pointers() -> BTreeMap<u32, (u64, &'static Holder)> {
    let mut pointers = BTreeMap::new();
    for (_, holder) in ALL.iter() {
        if (&holder.region, holder.state) == (&Some(Region::KernelStack), Some(State::Live))
            && let Some(pid) = holder.pid
        {
            let thread = holder
                .detail
                .as_ref()
                .and_then(|it| it.strip_prefix("thread "));
            let here = (holder.vaddr.unwrap(), holder);
            let lowest = pointers.entry(thread.map_or(pid, |it| it.parse().unwrap()));
            let lowest = lowest.or_insert(here);
            *lowest = std::cmp::min_by_key(*lowest, here, |it| it.0);
        }
    }
    pointers
}

#[test]
fn the_kernel_has_every_name_that_a_survey_of_all_memory_needs() {
    assert!(ALL.len() > 10_000);
    IN_PROGRAM.survey().swap_holders(0..16 << 20);
    assert_eq!(IN_PROGRAM.kernel.lacks(), [""; 0]);
}

#[test]
fn the_tasks_are_those_in_proc() {
    let (tasks, mut found) = (tasks(), stack_pointers());
    let with_memory = tasks.iter().filter(|it| it.has_memory).map(|it| it.pid);
    assert_eq!(
        BTreeSet::from_iter(IN_PROGRAM.survey().process_ids()),
        BTreeSet::from_iter(with_memory)
    );
    assert!(tasks.len() > 20);
    // The running task is in user mode, so none of its kernel stack is live.
    for task in tasks.iter().filter(|it| u64::from(it.tid) != fact("pid")) {
        let (_, holder) = found.remove(&task.tid).expect(&task.name);
        assert_eq!(holder.pid, Some(task.pid), "{}", task.name);
        // `/proc` has the long names of kernel threads.
        let name = holder.process.as_ref().unwrap();
        assert!(task.name.starts_with(name), "{name} is not {}", task.name);
    }
    assert_eq!(Vec::from_iter(found.into_keys()), [0]);
}

#[test]
fn the_stacks_of_sleeping_tasks_are_those_in_proc() {
    let machine = &*IN_PROGRAM;
    let (pointers, inspector) = (stack_pointers(), machine.inspector());
    let mut contexts = Contexts::new(machine.kernel.clone());
    let mut namer = Namer::new(machine.kernel.clone());
    let offset = |member: &str| {
        let field = machine
            .kernel
            .btf()
            .field(&format!("inactive_task_frame.{member}"));
        field.unwrap().offset
    };
    let mut objects = BTreeSet::new();
    let sleepers = tasks()
        .into_iter()
        .filter(|it| u64::from(it.tid) != fact("pid"));
    // RCU's threads move on with each timer tick.
    for task in sleepers.filter(|it| !it.stack.is_empty() && !it.name.starts_with("rcu_")) {
        // These are the registers with which the scheduler will resume the task.
        let frame = pointers[&task.tid].0;
        let mut cpu = CpuState {
            rip: inspector.word(frame + offset("ret_addr")).unwrap(),
            privilege: 0,
            ..machine.cpu
        };
        cpu.registers[CpuState::RSP] = frame + offset("ret_addr") + 8;
        cpu.registers[CpuState::RBP] = inspector.word(frame + offset("bp")).unwrap();
        let id = contexts.take(&machine.ram, &machine.root_disk, &cpu);
        let in_kernel = (contexts.get(id).stack.iter()).take_while(|it| it.offset() >> 63 == 1);
        // The last frame at an address is the function that any others are inlined into.
        let frames = in_kernel.map(|&it| namer.frames(contexts.objects(), it).pop().unwrap());
        let found = Vec::from_iter(frames.map(|frame| {
            objects.insert(frame.object);
            frame.function.split('.').next().unwrap().to_owned()
        }));
        let first = found.iter().position(|it| *it == task.stack[0]);
        let below_scheduler = &found[first.unwrap_or(0)..];
        assert_eq!(below_scheduler, task.stack, "{}: {found:?}", task.name);
    }
    // The journal's thread sleeps in a module, if the journal is one.
    let has_module = account_text("modules").contains("jbd2 ");
    assert!(
        objects.contains("vmlinux") && objects.contains("jbd2") == has_module,
        "{objects:?}"
    );
}

#[test]
fn free_pages_add_up_as_in_proc_zoneinfo() {
    let zoneinfo = account_text("zoneinfo");
    let lists = [
        ("buddy allocator", "nr_free_pages "),
        ("per-CPU list", "count:"),
    ];
    let [buddy, per_cpu] = lists.map(|(list, label)| {
        let on_list = ALL.iter().filter(|it| it.1.detail.as_deref() == Some(list));
        let bytes: u64 = on_list.map(|(range, _)| range.end - range.start).sum();
        assert!(bytes > 0, "{list}");
        (bytes / PAGE).cast_signed() - numbers(&zoneinfo, label).sum::<u64>().cast_signed()
    });
    // The program has gone on to use a few pages, and pages move between the lists in batches.
    assert!(
        (buddy + per_cpu).abs() <= 32 && buddy.abs() <= 256,
        "{buddy} and {per_cpu}"
    );
}

#[test]
fn slab_objects_add_up_as_in_proc_slabinfo() {
    let mut objects = BTreeMap::<_, Vec<_>>::new();
    for (_, holder) in ALL.iter() {
        if let Some(Region::Slab(cache)) = &holder.region
            && holder
                .detail
                .as_ref()
                .is_some_and(|it| it.ends_with("+0x0"))
        {
            objects
                .entry(cache.name())
                .or_default()
                .push(holder.state.unwrap());
        }
    }
    let slabinfo = account_text("slabinfo");
    // Nothing has touched these since the file was copied, and no claim hides their objects.
    for cache in [
        "signal_cache",
        "sighand_cache",
        "mm_struct",
        "kernfs_node_cache",
        "shmem_inode_cache",
    ] {
        let line = slabinfo
            .lines()
            .find(|it| it.starts_with(&format!("{cache} ")));
        let column = |at| {
            line.unwrap()
                .split_whitespace()
                .nth(at)
                .unwrap()
                .parse::<usize>()
                .unwrap()
        };
        let count = |state| objects[cache].iter().filter(|&&it| it == state).count();
        let (live, freed) = (count(State::Live), count(State::Freed));
        assert_eq!(live + freed, column(2), "{cache}");
        // The kernel counts the free objects that it keeps for a CPU as active.
        assert!((1..=column(1)).contains(&live), "{cache}: {live}");
        if cache == "signal_cache" {
            assert_eq!(live, tasks().iter().filter(|it| it.pid == it.tid).count());
        }
    }
}

#[test]
fn swap_slots_add_up_as_in_proc_status_and_swaps() {
    let swaps = account_text("swaps");
    let words = Vec::from_iter(swaps.lines().nth(1).unwrap().split_whitespace());
    let [size, used] = [2, 3].map(|at| words[at].parse::<u64>().unwrap() << 10);
    // The first page is the header.
    let pieces = IN_PROGRAM.survey().swap_holders(PAGE..PAGE + size);
    let bytes = |is_it: fn(&Holder) -> bool| -> u64 {
        let chosen = pieces.iter().filter(|(_, holders)| is_it(&holders[0]));
        chosen.map(|(range, _)| range.end - range.start).sum()
    };
    let anonymous = numbers(&account_text("status"), "VmSwap:").next().unwrap() << 10;
    assert_eq!(bytes(|it| it.pid.is_some() && it.path.is_none()), anonymous);
    // One page of a tmpfs file is swapped out too. Some kernels count slots that they hold ready as used.
    let in_use = size - bytes(|it| it.owner == Some(Owner::Free));
    assert!(
        in_use == anonymous + PAGE && in_use <= used,
        "{in_use} of {used}"
    );
}

#[test]
fn modules_are_where_proc_modules_says() {
    let (survey, inspector) = (IN_PROGRAM.survey(), IN_PROGRAM.inspector());
    let modules = account_text("modules");
    assert!(modules.lines().count() > 3, "{modules}");
    for line in modules.lines() {
        let words = Vec::from_iter(line.split_whitespace());
        let address = inspector.translate(hex(words[5])).unwrap().0;
        let holder = first_holders(survey.holders(address..address + 1)).remove(0);
        let (expected, detail) = (
            format!("module {}", words[0]),
            holder.detail.unwrap_or_default(),
        );
        assert!(
            holder.region == Some(Region::Data) && detail.ends_with(&expected),
            "{line}: {detail}"
        );
    }
}
