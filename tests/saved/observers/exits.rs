//! The snapshots that are taken before a program's processes lose their memory.

use linger_introspection::Task;
use linger_observers::SnapshotKind::{Exit, OfProcess, OfThread};
use linger_observers::{Effect, Event};
use linger_scenario_format::script::{Exec, Script};

use super::harness::{Harness, exec, secret};
use crate::machines::{IN_PROGRAM, fact};

/// Starts a program whose first process has forked the running one, and returns that first process.
fn running_as_child() -> (Harness, Task) {
    let mut play = Harness::new(&IN_PROGRAM);
    let first = play.process(901);
    play.hear(Event::ProgramStarting(&exec())).effects();
    play.fork(play.agent(), first);
    play.fork(first, play.task());
    (play, first)
}

#[test]
fn a_child_that_outlives_the_first_process_is_examined_at_its_own_exit() {
    let (mut play, first) = running_as_child();
    let child = play.task();
    play.hear(Event::Exiting(play.process(902))).assert_silent();
    play.hear(Event::Exiting(first))
        .assert_snapshot("exit", Exit);
    play.hear(Event::Exiting(child))
        .assert_snapshot("child", OfProcess(child.pid));
    play.hear(Event::ProgramEnded).assert_silent();
}

#[test]
fn a_child_that_outlives_the_timeout_is_examined_then_and_mentioned() {
    let (mut play, first) = running_as_child();
    play.hear(Event::Exiting(first)).effects();
    let (name, kind) = ("child".into(), OfProcess(play.task().pid));
    let loss = "1 of the program's processes outlived its timeout".into();
    assert_eq!(
        play.hear(Event::ProgramEnded).effects(),
        [Effect::Snapshot { name, kind }, Effect::Loss(loss)]
    );
    play.hear(Event::Exiting(play.task())).assert_silent();
}

#[test]
fn a_child_is_examined_although_no_taint_has_reached_it() {
    let (mut play, _) = running_as_child();
    let child = play.task();
    for leave in [Event::Executing, Event::Exiting] {
        play.hear(leave(child))
            .assert_snapshot("child", OfProcess(child.pid));
    }
    // Each of the process's other threads reports the exit again.
    play.hear(Event::Exiting(child)).assert_silent();
}

#[test]
fn each_thread_is_examined_at_its_exit_and_the_last_stands_for_its_process() {
    let (mut play, _) = running_as_child();
    let child = play.task();
    let thread = Task { tid: 902, ..child };
    play.fork(child, thread);
    play.hear(Event::ThreadExiting(child))
        .assert_snapshot("child", OfThread(child.pid));
    play.hear(Event::ThreadExiting(thread))
        .assert_snapshot("child", OfProcess(child.pid));
}

#[test]
fn only_the_first_execve_is_ignored_whatever_the_process_is_called() {
    let (mut play, first) = running_as_child();
    let name = play.agent().name;
    let executing = Event::Executing(Task { name, ..first });
    play.hear(executing).assert_silent();
    play.hear(executing)
        .assert_snapshot("child", OfProcess(first.pid));
}

#[test]
fn a_program_whose_exit_was_missed_has_no_verdict() {
    let (mut play, _) = running_as_child();
    play.hear(Event::ProgramEnded)
        .assert_error("exit was not seen");
}

#[test]
fn a_program_must_read_the_secret_that_it_is_given() {
    let script = Script {
        secrets: vec![secret("other", b"12345678"), secret("key", b"abcdefgh")],
        ..Script::default()
    };
    let end = |given: usize, is_read: bool| {
        let mut play = Harness::playing(&script, Some("key"));
        play.start_program(&Exec {
            secrets: vec![given],
            ..exec()
        });
        if is_read {
            play.taint(fact("allocated"));
        }
        play.hear(Event::Exiting(play.task())).effects();
        play.hear(Event::ProgramEnded)
    };
    end(1, false).assert_error("never read the secret key");
    end(1, true).assert_silent();
    end(0, false).assert_silent();
}
