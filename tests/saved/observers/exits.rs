//! The snapshots that are taken before a program's processes lose their memory.

use linger_introspection::Task;
use linger_observers::Event;
use linger_observers::SnapshotKind::{OfProcess, Placeholder, Scripted};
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
fn the_exit_of_the_first_process_is_the_last_snapshot() {
    let (mut play, first) = running_as_child();
    play.hear(Event::Exiting(play.process(902))).assert_silent();
    play.hear(Event::Exiting(first))
        .assert_snapshot("exit", Scripted);
    play.hear(Event::Exiting(play.task())).assert_silent();
    play.hear(Event::ProgramEnded).assert_silent();
}

#[test]
fn a_child_is_examined_only_if_taint_has_reached_it() {
    for leave in [Event::Exiting, Event::Executing] {
        let (mut play, _) = running_as_child();
        let child = play.task();
        play.hear(leave(child))
            .assert_snapshot("child", Placeholder);
        play.taint(fact("allocated"));
        play.hear(leave(child))
            .assert_snapshot("child", OfProcess(child.pid));
    }
}

#[test]
fn the_execve_that_replaces_the_copy_of_the_agent_is_ignored() {
    let (mut play, first) = running_as_child();
    let name = play.agent().name;
    play.hear(Event::Executing(Task { name, ..first }))
        .assert_silent();
    play.hear(Event::Executing(first))
        .assert_snapshot("child", Placeholder);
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
