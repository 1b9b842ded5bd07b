//! Which processes belong to the program of an `exec` step.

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
