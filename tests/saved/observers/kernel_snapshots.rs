//! Snapshots at the kernel's calls, returns and accesses.

use linger_observers::SnapshotKind::Scripted;
use linger_observers::{Effect, Event};
use linger_scenario_format::script::Occasion;

use super::harness::Harness;
use crate::machines::{IN_SYSTEM_CALL, pipe_write};

#[test]
fn only_the_first_call_takes_the_snapshot() {
    let mut play = Harness::new(&IN_SYSTEM_CALL);
    let probe = Effect::ProbeInstruction(IN_SYSTEM_CALL.cpu.rip);
    assert_eq!(
        play.arm(Occasion::Call, pipe_write(), None).effects(),
        [probe]
    );
    play.call("vfs_read", &[]).assert_silent();
    play.call(pipe_write(), &[])
        .assert_snapshot("armed", Scripted);
    play.call(pipe_write(), &[]).assert_silent();
    play.hear(Event::StepsEnded).assert_silent();
}

#[test]
fn a_return_is_matched_to_its_call_by_the_stack_pointer() {
    let mut play = Harness::new(&IN_SYSTEM_CALL);
    play.arm(Occasion::Return, pipe_write(), None).effects();
    play.return_with(0).assert_silent();
    let probe = Effect::ProbeInstruction(play.return_address());
    assert_eq!(play.call(pipe_write(), &[]).effects(), [probe]);
    play.return_in_deeper_frame().assert_silent();
    play.return_with(0).assert_snapshot("armed", Scripted);
}

#[test]
fn an_access_must_overlap_the_variable() {
    let mut play = Harness::new(&IN_SYSTEM_CALL);
    let variable = IN_SYSTEM_CALL.kernel.symbol("init_uts_ns").unwrap();
    assert!(!play.watches_page(variable.start));
    let effects = play.arm(Occasion::Access, "init_uts_ns", None).effects();
    assert_eq!(effects, [Effect::ProbePages]);
    assert!(play.watches_page(variable.start & !4095));
    assert!(!play.watches_page(variable.end + 4096));

    play.access(variable.start - 1, 1, true).assert_silent();
    play.access(variable.end, 1, true).assert_silent();
    play.access(variable.end - 1, 1, false)
        .assert_snapshot("armed", Scripted);
    assert!(!play.watches_page(variable.start));
}

#[test]
fn unknown_symbols_and_per_cpu_variables_are_refused() {
    let mut play = Harness::new(&IN_SYSTEM_CALL);
    play.arm(Occasion::Call, "absent", None)
        .assert_error("no symbol absent");
    play.arm(Occasion::Access, "runqueues", None)
        .assert_error("per-CPU");
}

#[test]
fn a_snapshot_that_was_never_taken_is_an_error() {
    let mut play = Harness::new(&IN_SYSTEM_CALL);
    play.arm(Occasion::Call, "vfs_read", None).effects();
    play.hear(Event::StepsEnded).assert_error("never came");
}
