//! The calls that free memory which still holds taint.

use linger_observers::{Effect, Event};

use super::harness::{Harness, exec};
use crate::machines::{IN_PROGRAM, fact};

fn started() -> Harness {
    let mut play = Harness::new(&IN_PROGRAM);
    play.start_program(&exec());
    play
}

#[test]
fn a_free_is_noted_with_its_stack_for_the_taint_inside_the_block() {
    let (mut play, block) = (started(), fact("allocated"));
    let end = block + fact("allocated size");
    let (inside, beyond) = (play.taint(end - 8), play.taint(end + 8));
    assert_eq!(play.freed_by(inside), None);
    play.call("free", &[block]).assert_silent();
    assert_eq!(
        play.freed_by(inside).unwrap()[..3],
        ["free", "finish", "main"]
    );
    assert_eq!(play.freed_by(beyond), None);
}

#[test]
fn a_clean_block_and_a_null_pointer_are_ignored() {
    let mut play = started();
    let flow = play.taint(fact("mmapped"));
    for block in [fact("allocated"), 0] {
        play.call("free", &[block]).assert_silent();
        play.call("realloc", &[block, 500]).assert_silent();
    }
    assert_eq!(play.freed_by(flow), None);
    play.call("free", &[fact("mmapped")]).assert_silent();
    assert!(play.freed_by(flow).is_some());
}

#[test]
fn realloc_frees_a_block_only_if_it_moves_it() {
    let (mut play, block) = (started(), fact("allocated"));
    let flow = play.taint(block);
    let probe = [Effect::ProbeInstruction(play.return_address())];
    assert_eq!(play.call("realloc", &[block, 50]).effects(), probe);
    play.return_with(block).assert_silent();
    assert_eq!(play.freed_by(flow), None);

    assert_eq!(play.call("realloc", &[block, 500]).effects(), probe);
    play.return_with(fact("binned")).assert_silent();
    assert_eq!(play.freed_by(flow).unwrap()[..2], ["realloc", "finish"]);

    // Only the first call is kept.
    play.call("free", &[block]).assert_silent();
    assert_eq!(play.freed_by(flow).unwrap()[0], "realloc");
}

#[test]
fn a_free_by_a_process_outside_the_program_is_ignored() {
    let mut play = started();
    play.hear(Event::ProgramStarting(&exec())).effects();
    let flow = play.taint(fact("allocated"));
    play.call("free", &[fact("allocated")]).assert_silent();
    assert_eq!(play.freed_by(flow), None);
}

#[test]
fn munmap_by_the_program_is_a_free() {
    let (mut play, start, size) = (started(), fact("anon"), u64::MAX);
    let flow = play.taint(start);
    for (task, is_free) in [(play.process(901), false), (play.task(), true)] {
        play.hear(Event::Unmapping { task, start, size })
            .assert_silent();
        assert_eq!(play.freed_by(flow).is_some(), is_free);
    }
}
