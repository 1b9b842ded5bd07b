//! The kernel's defences on several CPUs at once, under unpatched QEMU instead of linger.
//!
//! The tests that are not ignored run `secure` on its two CPUs. The others are the part `real-machine`
//! of `.ci/full`, and most of them build kernels for four CPUs, from Linux 6.12 and from the newest.

mod kernels;
mod markers;
mod qemu;
mod reports;
mod selftests;

use std::collections::BTreeSet;

use linger_guest_images::{GuestSpec, KernelSource, Linux};

use kernels::{Build, four_cpus};
use qemu::{Machine, Remains};
use reports::PatchedCode;

const STRESS: [&str; 4] = [
    "kernels/real_machine/guest/stress",
    "kernels/real_machine/guest/stress_memory",
    "kernels/real_machine/guest/stress_stacks",
    "kernels/real_machine/guest/stress_streams",
];
const WIPE_EVERY_STACK: &str = "secure_dealloc.stacks_by_default=1";

#[track_caller]
fn assert_quiet(remains: &Remains) {
    let (_races, warnings) = reports::read_log(&remains.kernel_log);
    assert!(warnings.is_empty(), "the kernel has warned: {warnings:#?}");
}

/// Checks that the stress has really done what it is meant to, and prints the counts.
#[track_caller]
fn assert_stressed(machine: &Machine, remains: &Remains, cycles: usize, more_counters: &str) {
    assert_quiet(remains);
    let log = &remains.kernel_log;
    let cpus = format!("{} CPUs", machine.cpus);
    assert!(
        log.lines()
            .any(|it| it.contains("smp: Brought up") && it.ends_with(&cpus))
    );
    assert_eq!(log.matches(" is now offline").count(), cycles);
    let counters = "wiped_stacks pswpin polluted_zeroed_on_alloc polluted_zeroed_by_daemon \
                    polluted_overwritten";
    for name in counters.split(' ').chain(more_counters.split_whitespace()) {
        println!("{name} {}", remains.count(name));
        assert_ne!(remains.count(name), 0, "{name}");
    }
}

fn secure_on_two_cpus() -> Machine {
    two_cpus(KernelSource::Secure(Linux::Stable))
}

fn two_cpus(source: KernelSource) -> Machine {
    let mut spec = GuestSpec::default();
    spec.kernel.source = source;
    let guest = linger_guest_images::build(&crate::cache(), &spec).unwrap();
    Machine {
        kernel: guest.kernel,
        cpus: 2,
        memory_mib: 128,
        kernel_arguments: String::new(),
        limit_minutes: 10,
        files: Vec::new(),
    }
}

#[test]
fn programs_keep_their_data_on_two_cpus() {
    let machine = secure_on_two_cpus().with_program(&STRESS);
    let remains = machine.run(
        "stress 3 8 stacks threads coroutines forks swap tmpfs ramfs disk pipes unix_sockets ptys tcp
         cat /proc/vmstat",
    );
    assert_stressed(&machine, &remains, 3, "");
}

#[test]
fn markers_are_gone_on_two_cpus() {
    markers::assert_only_wiping_removes_them(secure_on_two_cpus(), markers::PLACES);
}

#[test]
#[ignore = "compiles `stock` and the selftests"]
fn the_mm_selftests_give_the_same_results_on_stock_and_secure() {
    let sources = [KernelSource::Stock, KernelSource::Secure];
    let machines = sources.map(|source| two_cpus(source(Linux::Stable)));
    selftests::assert_same_results(Linux::Stable, &machines);
}

fn stress_under_checkers(linux: Linux) {
    let kernel = kernels::kernel(linux, Build::Checked);
    let mut machine = four_cpus(&kernel)
        .with_arguments(WIPE_EVERY_STACK)
        .with_arguments("numa=fake=2 kefence.align=random")
        // Without spare pages, kfree_rcu() must find a guarded buffer from the head inside it.
        .with_arguments("rcutree.rcu_min_cached_objs=0 slab_common.rcu_min_cached_objs=0")
        .with_file(&kernel.join("test_kefence.ko"))
        .with_program(&STRESS)
        .with_program(&["guest/wipe_races"]);
    machine.memory_mib = 192;
    let remains = machine.run(include_str!("guest/stress.sh"));
    let counters = "polluted_zeroed_on_free polluted_zeroed_on_pressure thp_fault_alloc \
                    kefence_guarded debug_locks setup_watchpoints";
    assert_stressed(&machine, &remains, 6, counters);

    let code = PatchedCode::of(&kernel);
    assert!(!code.named_by(&code.report_in("free_pool_take")).is_empty());
    assert!(code.named_by(&code.report_in("do_nanosleep")).is_empty());
    let (races, _warnings) = reports::read_log(&remains.kernel_log);
    let (mut ours, mut upstreams) = (String::new(), BTreeSet::new());
    for race in races {
        match &code.named_by(race)[..] {
            [] => drop(upstreams.insert(reports::title(race))),
            lines => ours += &format!("\n{race}\nIt names {lines:?}.\n"),
        }
    }
    println!(
        "{} races in Linux's own code: {upstreams:#?}",
        upstreams.len()
    );
    assert!(ours.is_empty(), "{ours}");
}

fn markers_on_four_cpus(linux: Linux) {
    let machine = four_cpus(&kernels::kernel(linux, Build::Checked))
        .with_arguments(WIPE_EVERY_STACK)
        .with_arguments("hugepages=1 transparent_hugepage=madvise");
    let places = format!("{} hugetlb_page huge_page", markers::PLACES);
    markers::assert_only_wiping_removes_them(machine, &places);
}

fn defaults_for_real_machines(linux: Linux) {
    let remains = four_cpus(&kernels::kernel(linux, Build::Checked))
        .with_arguments("isolcpus=3 hugepages=2")
        .with_program(&["guest/stack_choice"])
        .with_program(&["guest/quiet_cpus"])
        .with_program(&["guest/freed_frames"])
        .run(include_str!("guest/defaults.sh"));
    assert_quiet(&remains);
    println!("{}", remains.output);
}

macro_rules! on_four_cpus {
    ($module:ident, $linux:expr) => {
        mod $module {
            use super::*;

            #[test]
            #[ignore = "compiles another kernel; its short form runs on two CPUs"]
            fn the_stress_corrupts_nothing_and_no_checker_objects() {
                stress_under_checkers($linux);
            }

            #[test]
            #[ignore = "compiles another kernel; its short form runs on two CPUs"]
            fn markers_are_gone() {
                markers_on_four_cpus($linux);
            }

            #[test]
            #[ignore = "compiles another kernel"]
            fn the_defaults_spare_coroutines_and_quiet_cpus_and_miss_no_page() {
                defaults_for_real_machines($linux);
            }

            #[test]
            #[ignore = "compiles two more kernels"]
            fn the_mm_selftests_give_the_same_results() {
                let builds = [Build::Unpatched, Build::Patched];
                let machines = builds.map(|it| four_cpus(&kernels::kernel($linux, it)));
                selftests::assert_same_results($linux, &machines);
            }
        }
    };
}

on_four_cpus!(stable, Linux::Stable);
on_four_cpus!(newest, Linux::Newest);
