//! Runs the kernel's own `mm` selftests with and without the patches, and compares each result.

use std::collections::{BTreeMap, BTreeSet};

use linger_build_cache::files;
use linger_guest_images::Linux;
use regex_lite::Regex;

use super::assert_quiet;
use super::kernels;
use super::qemu::{Machine, Remains};

/// The programs that are not simply run once with no arguments. The sizes are smaller than those
/// of `run_vmtests.sh`, which are meant for real CPUs.
const ARGUMENTS: [(&str, &[&str]); 11] = [
    ("gup_test", &["-u -m 16", "-a -m 16"]),
    ("khugepaged", &["all:anon", "all:shmem"]),
    (
        "ksm_tests",
        &[
            "-M -p 10",
            "-U",
            "-Z -p 10 -z 0",
            "-Z -p 10 -z 1",
            "-N -m 1",
            "-N -m 0",
        ],
    ),
    ("transhuge-stress", &["-d 3"]),
    ("uffd-stress", &["anon 4 4", "shmem 4 4", "hugetlb 16 2"]),
    // These need hardware error injection, a driver or a script of their own.
    ("hmm-tests", &[]),
    ("hugetlb-read-hwpoison", &[]),
    ("hugetlb-soft-offline", &[]),
    ("memory-failure", &[]),
    ("write_to_hugetlbfs", &[]),
    // This one reads page tables for the whole address space.
    ("virtual_address_range", &[]),
];

/// Some selftests race by design, so one whose results differ runs again, up to this often in all.
const ATTEMPTS: usize = 3;

/// A command's exit status, and the outcome of each of its cases in order.
type Results = Vec<String>;

fn results(output: &str) -> BTreeMap<String, Results> {
    let case = Regex::new(r"(?m)^(?:# )?(ok|not ok) \d+\b(?:.*# (SKIP|XFAIL))?").unwrap();
    let runs = output.split("running the selftest ").skip(1).map(|run| {
        let (command, run) = run.split_once('\n').unwrap();
        let (cases, status) = run.split_once("the selftest ended with ").unwrap();
        let outcomes = case.captures_iter(cases);
        let outcomes = outcomes.map(|it| it.get(2).or(it.get(1)).unwrap().as_str());
        let results = status.lines().take(1).chain(outcomes).map(str::to_owned);
        (command.to_owned(), results.collect())
    });
    runs.collect()
}

fn run(linux: Linux, machine: &Machine, commands: &[String]) -> Remains {
    let mut machine = machine
        .clone()
        .with_arguments("numa=fake=2 transparent_hugepage=madvise")
        .with_arguments("secure_dealloc.stacks_by_default=1");
    machine.memory_mib = 1024;
    machine.limit_minutes = 120;
    for program in files::list(&kernels::selftests(linux)).unwrap() {
        machine = machine.with_file(&program);
    }
    let list = commands.join("\n") + "\n";
    machine.files.push(("commands".into(), list.into()));
    machine.run(include_str!("guest/selftests.sh"))
}

fn all_commands(linux: Linux) -> Vec<String> {
    let mut commands = Vec::new();
    for program in files::list(&kernels::selftests(linux)).unwrap() {
        let name = program.file_name().unwrap().to_str().unwrap();
        match ARGUMENTS.iter().find(|it| it.0 == name) {
            Some((_, lists)) => commands.extend(lists.iter().map(|it| format!("{name} {it}"))),
            None => commands.push(name.to_owned()),
        }
    }
    commands
}

/// Prints the totals, and the commands that did not succeed. Returns how many cases passed.
fn summarise(kernel: &str, results: &BTreeMap<String, Results>) -> usize {
    let mut totals = BTreeMap::<&str, usize>::new();
    for (command, outcomes) in results {
        for outcome in outcomes {
            *totals.entry(outcome).or_default() += 1;
        }
        if outcomes[0] != "status 0" {
            println!("{kernel}: {command} ended with {}", outcomes[0]);
        }
    }
    println!("{kernel}: {} commands, {totals:?}", results.len());
    totals.get("ok").copied().unwrap_or(0)
}

/// The first machine has the unpatched kernel.
pub fn assert_same_results(linux: Linux, machines: &[Machine; 2]) {
    let mut commands = all_commands(linux);
    let mut seen = [(); 2].map(|()| BTreeMap::<String, BTreeSet<Results>>::new());
    for attempt in 0..ATTEMPTS {
        let runs = machines.each_ref().map(|it| run(linux, it, &commands));
        assert_quiet(&runs[1]);
        for ((remains, seen), name) in runs.iter().zip(&mut seen).zip(["unpatched", "patched"]) {
            let results = results(&remains.output);
            let passed = summarise(name, &results);
            assert!(attempt > 0 || passed > 200, "only {passed} cases pass");
            for (command, results) in results {
                seen.entry(command).or_default().insert(results);
            }
        }
        assert!(attempt > 0 || runs[1].count("polluted_zeroed_by_daemon") > 0);
        commands.retain(|command| seen[0][command].is_disjoint(&seen[1][command]));
        if commands.is_empty() {
            return;
        }
        println!("these differ: {commands:?}");
        assert!(
            attempt + 1 < ATTEMPTS,
            "the patches change the results of {commands:?}"
        );
    }
}

#[test]
fn each_case_of_a_selftest_has_its_own_result() {
    let output = "running the selftest cow -a\nok 1 first\n# ok, on we go\nnot ok 2 second\n\
                  ok 3 # SKIP no swap\n\nthe selftest ended with status 1\npgfree 7\n";
    assert_eq!(
        results(output)["cow -a"],
        ["status 1", "ok", "not ok", "SKIP"]
    );
}
