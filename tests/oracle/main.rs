//! Tests the taint rules against Bochs. docs/oracle.md gives the method and the figures.

mod bochs;
mod catalogue;
mod exceptions;
mod guest;
mod plan;
mod state;
#[allow(dead_code)]
#[path = "../system/support.rs"]
mod support;
mod verdict;

use std::sync::Arc;

use linger_build_cache::Cache;

use catalogue::Group;
use verdict::Fault;

fn cache() -> Cache {
    Cache::open(Arc::new(|_| ())).unwrap()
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
        (form.as_str(), missed.count(), extra.count())
    });
    // Carries could leave the low three bytes of each operand, and with zeros none does.
    let expected = [("bswap rax", 8, 0), ("lea eax, [rbx + rcx]", 0, 6)];
    assert_eq!(found.collect::<Vec<_>>(), expected);
}
