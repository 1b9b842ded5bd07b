//! Tests the taint rules against Bochs. docs/oracle.md gives the method and the figures.

mod binaries;
mod bochs;
mod catalogue;
mod coverage;
mod exceptions;
mod guest;
mod plan;
mod state;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};

use linger_build_cache::Cache;

use catalogue::Group;
use coverage::{Census, Grain, Standing};
use verdict::Fault;

const GOAL_PERCENT: usize = 99;

fn cache() -> Cache {
    linger_support::cache(&["binutils"])
}

#[test]
fn every_flow_that_bochs_sees_is_tainted_and_moves_add_no_taint() {
    let (cache, mut groups, exceptions) = (cache(), catalogue::groups(), exceptions::all());
    let only = std::env::var("LINGER_ORACLE_GROUPS").ok();
    if let Some(only) = &only {
        groups.retain(|group| only.split(',').any(|name| name == group.name));
    }
    let answered = groups.iter().flat_map(|group| bochs::ask(&cache, group));
    let answered: Vec<_> = answered.collect();
    assert!(!answered.is_empty());
    let verdict = verdict::judge(&answered, &exceptions, None);

    println!(
        "{} forms, of which {} are moves; {} cases; {} trials; {} flows",
        verdict.forms, verdict.moves, verdict.cases, verdict.trials, verdict.flows
    );
    for (exception, count) in exceptions.iter().zip(&verdict.excused) {
        println!(
            "{count:>8} excused by {}: {}",
            exception.rule, exception.what
        );
    }
    assert!(verdict.faults.is_empty(), "{}", verdict.describe_faults());
    let is_needless = only.is_none() && verdict.excused.contains(&0);
    assert!(!is_needless, "an exception excuses nothing");
}

#[test]
fn a_broken_rule_and_a_false_move_are_caught() {
    let group = Group::parse("twin", include_str!("twin.txt"));
    let answered = bochs::ask(&cache(), &group);
    let verdict = verdict::judge(&answered, &exceptions::all(), Some("bswap64_i64"));

    let found = verdict.faults.iter().map(|(form, faults)| {
        let missed = faults
            .iter()
            .filter(|it| matches!(it, Fault::Missed { .. }));
        let extra = faults.iter().filter(|it| matches!(it, Fault::Extra { .. }));
        (
            form.split(" @").next().unwrap(),
            missed.count(),
            extra.count(),
        )
    });
    // Carries could leave the low three bytes of each operand, and with zeros none does.
    let expected = [("bswap rax", 8, 0), ("lea eax, [rbx + rcx]", 0, 6)];
    assert_eq!(found.collect::<Vec<_>>(), expected);
}

/// Prints how many of `names` have each standing, and returns the uncovered and the covered count.
fn tally(title: &str, names: &BTreeSet<String>, all: &BTreeMap<String, Standing>) -> [usize; 2] {
    use Standing::*;
    let count = |standing| names.iter().filter(|it| all[*it] == standing).count();
    let counts = [Covered, Uncovered, Privileged, NotOffered].map(|it| (it, count(it)));
    println!("{title}: {} in all, {counts:?}", names.len());
    [count(Uncovered), count(Covered)]
}

fn names_with(standing: Standing, all: &BTreeMap<String, Standing>) -> String {
    let names = all.iter().filter(|(_, it)| **it == standing);
    let names: Vec<&str> = names.map(|(name, _)| name.as_str()).collect();
    names.join(" ")
}

#[test]
fn the_catalogue_covers_the_mnemonics_of_the_guests_programs() {
    let mut census = Census::new(Grain::Mnemonic);
    let mut programs = Vec::new();
    for (program, sections) in binaries::of_the_guest(&cache()) {
        let names = sections.iter().flat_map(|it| census.add(it, usize::MAX));
        programs.push((program, names.collect()));
    }
    let standings = census.standings(&catalogue::groups());
    programs.push(("together", standings.keys().cloned().collect()));

    for standing in [
        Standing::Privileged,
        Standing::NotOffered,
        Standing::Uncovered,
    ] {
        println!("{standing:?}: {}", names_with(standing, &standings));
    }
    for (program, names) in &programs {
        let [uncovered, covered] = tally(program, names, &standings);
        assert!(covered > 0 && 100 * covered >= GOAL_PERCENT * (covered + uncovered));
    }
}

#[test]
fn the_catalogue_covers_every_opcode_that_the_guest_runs_on_registers_and_memory() {
    linger_support::need_host_packages(&["binutils"]);
    let mut census = Census::new(Grain::MnemonicAndMemory);
    let names = binaries::every_opcode().flat_map(|code| census.add(&code, 1));
    let names = names.collect();
    let standings = census.standings(&catalogue::groups());
    tally("opcode maps", &names, &standings);
    // QEMU lets user code run the three that flush caches, as no-ops, where Bochs faults. The
    // other two cannot come back to the test: a 16-bit `iret`, and a 32-bit system call.
    let untestable = "invd iret sysenter wbinvd wbnoinvd";
    assert_eq!(names_with(Standing::Uncovered, &standings), untestable);
}

#[test]
fn an_untested_instruction_is_told_apart_from_one_that_the_cpu_lacks() {
    linger_support::need_host_packages(&["binutils"]);
    let text = "[values=zeros]\nneg eax; neg byte ptr [rax]; hlt; vpxord zmm0, zmm0, zmm0";
    let code = plan::assemble(&Group::parse("", text).forms)[0];
    let mut census = Census::new(Grain::MnemonicAndMemory);
    census.add(plan::unframe(&code), usize::MAX);

    let standings = census.standings(&[Group::parse("", "neg rcx")]);
    let expected = [
        ("hlt", Standing::Privileged),
        ("neg", Standing::Covered),
        ("neg[]", Standing::Uncovered),
        ("vpxord", Standing::NotOffered),
    ];
    assert_eq!(
        standings,
        expected.map(|(name, it)| (name.to_owned(), it)).into()
    );
}
