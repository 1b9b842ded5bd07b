//! The calls that free memory which still holds taint.

use linger_observers::{Effect, Event, FreedMemory};
use linger_records::ReleaseKind;

use super::harness::{Answer, Harness, exec};
use crate::machines::{IN_PROGRAM, fact};

fn started() -> Harness {
    let mut play = Harness::new(&IN_PROGRAM);
    play.start_program(&exec());
    play.hear(Event::TrackingBegan).effects();
    play
}

fn released(answer: Answer) -> Option<FreedMemory> {
    let mut effects = answer.effects();
    match (effects.pop()?, effects.len()) {
        (Effect::Release(freed), 0) => Some(freed),
        other => panic!("{other:?}"),
    }
}

/// Calls a function on memory that holds taint, and has it return `result`.
fn call(play: &mut Harness, function: &str, arguments: &[u64], result: u64) -> Option<FreedMemory> {
    let probe = [Effect::ProbeInstruction(play.return_address())];
    assert_eq!(play.call(function, arguments).effects(), probe);
    released(play.return_with(result))
}

#[test]
fn a_free_is_noted_with_its_stack_for_the_taint_inside_the_block() {
    let (mut play, block) = (started(), fact("allocated"));
    let end = block + fact("allocated size");
    let (inside, beyond) = (play.taint(end - 8), play.taint(end + 8));
    assert_eq!(play.freed_by(inside), None);
    let freed = call(&mut play, "free", &[block], 0).unwrap();
    assert_eq!(freed.kind, ReleaseKind::Free);
    assert!(freed.holder.in_program);
    assert_eq!(
        play.freed_by(inside).unwrap()[..3],
        ["free", "finish", "main"]
    );
    assert_eq!(play.freed_by(beyond), None);
}

#[test]
fn nothing_is_watched_until_the_secret_enters() {
    let mut play = Harness::new(&IN_PROGRAM);
    play.start_program(&exec());
    assert!(!play.watches_instruction(play.address_of("free")));
    play.hear(Event::TrackingBegan).effects();
    assert!(play.watches_instruction(play.address_of("free")));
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
    assert!(call(&mut play, "free", &[fact("mmapped")], 0).is_some());
    assert!(play.freed_by(flow).is_some());
}

#[test]
fn realloc_frees_a_block_only_if_it_moves_it() {
    let (mut play, block) = (started(), fact("allocated"));
    let flow = play.taint(block);
    for result in [block, 0] {
        assert_eq!(call(&mut play, "realloc", &[block, 50], result), None);
    }
    assert_eq!(play.freed_by(flow), None);

    assert!(call(&mut play, "realloc", &[block, 500], fact("binned")).is_some());
    assert_eq!(play.freed_by(flow).unwrap()[..2], ["realloc", "finish"]);

    // The same bytes are not given back twice, but new ones are.
    play.call("free", &[block]).assert_silent();
    assert_eq!(play.freed_by(flow).unwrap()[0], "realloc");
    play.ns += 1_000_000;
    play.taint(block);
    assert!(call(&mut play, "free", &[block], 0).is_some());
}

#[test]
fn a_free_by_another_process_is_not_the_programs() {
    let mut play = started();
    play.hear(Event::ProgramStarting(&exec())).effects();
    let flow = play.taint(fact("allocated"));
    let freed = call(&mut play, "free", &[fact("allocated")], 0).unwrap();
    assert!(!freed.holder.in_program);
    assert!(play.freed_by(flow).is_some());
}

#[test]
fn a_free_that_never_returns_still_counts() {
    let mut play = started();
    play.taint(fact("allocated"));
    play.call("free", &[fact("allocated")]).effects();
    assert!(released(play.hear(Event::StepsEnded)).is_some());
}

#[test]
fn a_tainted_block_of_an_unknown_allocator_is_a_loss() {
    let (mut play, block) = (started(), fact("mmapped") + 24);
    play.call("free", &[block]).assert_silent();
    play.taint(block);
    let loss = Effect::Loss("release that went to an unknown allocator".into());
    assert_eq!(play.call("free", &[block]).effects(), [loss]);
}
