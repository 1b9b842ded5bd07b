//! Snapshots at the calls and returns of a program's functions.

use linger_observers::SnapshotKind::ByProgram;
use linger_observers::{Effect, Event};
use linger_scenario_format::script::{Exec, Occasion};

use super::harness::{Answer, Harness, exec};
use crate::machines::{IN_PROGRAM, fact};

fn checking_returns_of(function: &str) -> Harness {
    let mut play = Harness::new(&IN_PROGRAM);
    let returns = vec![(function.into(), "return".into())];
    play.start_program(&Exec { returns, ..exec() });
    play
}

fn end(mut play: Harness) -> Answer {
    play.hear(Event::Exiting(play.task())).effects();
    play.hear(Event::ProgramEnded)
}

#[test]
fn only_the_first_call_takes_the_snapshot() {
    let mut play = Harness::new(&IN_PROGRAM);
    let effects = play
        .arm(Occasion::Call, "checkpoint", Some("objects"))
        .effects();
    let is_probe =
        |it: &Effect| matches!(it, Effect::ProbeFunction(at) if at.offset() == fact("checkpoint"));
    assert!(effects.iter().any(is_probe));
    play.call("finish", &[]).assert_silent();
    play.call("checkpoint", &[])
        .assert_snapshot("armed", ByProgram);
    play.call("checkpoint", &[]).assert_silent();
    play.hear(Event::StepsEnded).assert_silent();
}

#[test]
fn a_call_in_a_process_of_another_name_does_not_count() {
    let mut play = Harness::new(&IN_PROGRAM);
    play.arm(Occasion::Call, "checkpoint", Some("nobody"))
        .effects();
    play.call("checkpoint", &[]).assert_silent();
    play.hear(Event::StepsEnded).assert_error("never came");
}

#[test]
fn a_return_is_matched_to_its_call_by_the_stack_pointer() {
    let mut play = Harness::new(&IN_PROGRAM);
    play.arm(Occasion::Return, "checkpoint", Some("objects"))
        .effects();
    play.return_with(0).assert_silent();
    let probe = Effect::ProbeInstruction(play.return_address());
    assert_eq!(play.call("checkpoint", &[]).effects(), [probe]);
    play.return_in_deeper_frame().assert_silent();
    play.return_with(0).assert_snapshot("armed", ByProgram);
    play.call("checkpoint", &[]).assert_silent();
}

#[test]
fn every_return_takes_one_numbered_snapshot() {
    let mut play = checking_returns_of("checkpoint");
    for name in ["return", "return#2", "return#3"] {
        // A call is seen twice if its first instruction faults.
        play.call("checkpoint", &[]).effects();
        play.call("checkpoint", &[]).effects();
        play.return_with(0).assert_snapshot(name, ByProgram);
    }
    end(play).assert_silent();
}

#[test]
fn a_function_that_is_missing_or_never_returns_has_no_verdict() {
    end(checking_returns_of("absent")).assert_error("has a function absent");
    end(checking_returns_of("checkpoint")).assert_error("checkpoint never returned");
}

#[test]
fn a_call_that_is_left_open_has_no_verdict() {
    let mut play = checking_returns_of("checkpoint");
    play.call("checkpoint", &[]).effects();
    play.return_with(0).assert_snapshot("return", ByProgram);
    play.call("checkpoint", &[]).effects();
    end(play).assert_error("checkpoint did not return");
}
