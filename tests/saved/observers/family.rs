//! Which processes belong to the program of an `exec` step.

use linger_introspection::Task;
use linger_observers::Event;

use super::harness::{Harness, exec};
use crate::machines::IN_PROGRAM;

#[test]
fn the_family_is_the_agents_next_child_and_its_descendants() {
    let mut play = Harness::new(&IN_PROGRAM);
    let agent = play.agent();
    let [earlier, stranger, first, child, grandchild, later] =
        [901, 902, 903, 904, 905, 906].map(|pid| play.process(pid));
    play.fork(agent, earlier);
    play.hear(Event::ProgramStarting(&exec())).effects();
    play.fork(earlier, stranger);
    assert!(play.family().is_empty());

    play.fork(agent, first);
    play.fork(first, child);
    play.fork(child, grandchild);
    play.fork(agent, later);
    play.hear(Event::Exiting(child)).effects();
    assert_eq!(play.family(), [first.pid, child.pid, grandchild.pid]);
}

#[test]
fn each_program_has_a_new_family() {
    let mut play = Harness::new(&IN_PROGRAM);
    play.start_program(&exec());
    assert_eq!(play.family(), [play.task().pid]);
    play.hear(Event::ProgramStarting(&exec())).effects();
    play.fork(play.task(), play.process(901));
    play.fork(play.agent(), play.process(902));
    assert_eq!(play.family(), [902]);
}

#[test]
fn a_process_that_only_has_the_agents_name_starts_no_program() {
    let mut play = Harness::new(&IN_PROGRAM);
    let (name, other) = (play.agent().name, play.process(901));
    play.hear(Event::ProgramStarting(&exec())).effects();
    play.fork(Task { name, ..other }, play.process(902));
    play.fork(play.agent(), play.process(903));
    assert_eq!(play.family(), [903]);
}

#[test]
fn a_stranger_that_gets_the_id_of_a_member_is_no_member() {
    let mut play = Harness::new(&IN_PROGRAM);
    play.start_program(&exec());
    let [child, stranger] = [901, 902].map(|pid| play.process(pid));
    play.fork(play.task(), child);
    play.hear(Event::Exiting(child)).effects();
    play.fork(stranger, child);
    assert_eq!(play.family(), [play.task().pid]);
}
