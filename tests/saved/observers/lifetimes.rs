//! How long the bytes of a process's heap live.

use linger_observers::{Effect, Event};
use linger_records::Tally;
use linger_scenario_format::script::Script;

use super::harness::Harness;
use crate::machines::{IN_PROGRAM, fact};

fn measuring(process: &str) -> Harness {
    let script = Script {
        lifetimes: Some(process.into()),
        ..Script::default()
    };
    let mut play = Harness::playing(&script, None);
    assert!(
        play.hear(Event::StepsBegan)
            .effects()
            .contains(&Effect::ProbePages)
    );
    play
}

/// Allocates 100 bytes, and writes the first 8 of them at 100 ns.
fn with_written_block() -> (Harness, u64) {
    let (mut play, block) = (measuring("objects"), fact("allocated"));
    play.call("malloc", &[100]).effects();
    play.return_with(block).assert_silent();
    play.ns = 100;
    let probe = Effect::ProbePage(play.physical(block));
    assert_eq!(play.access(block, 8, true).effects(), [probe]);
    (play, block)
}

/// Every allocation here is made from the function `finish`.
fn tally(mut play: Harness) -> Tally {
    let sites = play.finish_lifetimes().unwrap().unwrap().sites;
    let [(site, tally)] = sites.try_into().unwrap();
    assert!(site.starts_with("finish (objects.c:"), "{site}");
    tally
}

fn mean_spans(tally: &Tally) -> [f64; 3] {
    tally.spans().map(|span| span.unwrap()[0])
}

#[test]
fn spans_end_at_the_last_read_the_free_and_the_overwrite() {
    let (mut play, block) = with_written_block();
    play.ns = 300;
    play.access(block, 8, false).assert_silent();
    play.ns = 600;
    play.call("free", &[block]).assert_silent();
    play.ns = 1000;
    let start = play.physical(block);
    play.hear(Event::Overwritten { start, size: 8 })
        .assert_silent();
    play.ns = 5000;
    let it = tally(play);
    assert_eq!(
        [it.allocated, it.written, it.freed, it.overwritten],
        [100, 8, 8, 8]
    );
    assert_eq!(mean_spans(&it), [200.0, 500.0, 900.0]);
}

#[test]
fn an_exit_or_an_execve_frees_the_blocks_of_that_process() {
    for leave in [Event::Exiting, Event::Executing] {
        let (mut play, _) = with_written_block();
        play.hear(leave(play.process(901))).assert_silent();
        play.ns = 400;
        play.hear(leave(play.task())).assert_silent();
        play.ns = 1000;
        assert_eq!(mean_spans(&tally(play)), [0.0, 300.0, 900.0]);
    }
}

#[test]
fn realloc_carries_the_written_bytes_over_to_the_new_block() {
    let (mut play, block) = with_written_block();
    play.call("realloc", &[block, 500]).effects();
    let probe = Effect::ProbePage(play.physical(fact("anon")));
    assert_eq!(play.return_with(fact("anon")).effects(), [probe]);
    let it = tally(play);
    assert_eq!([it.allocated, it.written, it.freed], [600, 16, 8]);
}

#[test]
fn old_data_in_a_reused_block_counts_as_holes() {
    let (mut play, block) = with_written_block();
    play.call("free", &[block]).assert_silent();
    play.call("malloc", &[100]).effects();
    play.return_with(block).assert_silent();
    play.access(block, 3, true).effects();
    assert_eq!(tally(play).holes, 5);
}

#[test]
fn each_function_has_its_size_in_its_own_arguments_and_a_failure_allocates_nothing() {
    let (mut play, result) = (measuring("objects"), fact("anon"));
    play.write(result, &fact("binned").to_le_bytes());
    for (function, arguments, returned) in [
        ("calloc", [3, 7, 0], fact("allocated")),
        ("memalign", [64, 300, 0], fact("top")),
        ("posix_memalign", [result, 64, 4000], 0),
        ("posix_memalign", [result, 64, 50_000], 12),
        ("malloc", [600_000, 0, 0], 0),
    ] {
        play.call(function, &arguments).effects();
        play.return_with(returned).assert_silent();
    }
    assert_eq!(tally(play).allocated, 4321);
}

#[test]
fn only_the_possible_heap_of_the_measured_process_is_watched() {
    let watched =
        |play: Harness| ["allocated", "stack", "file"].map(|it| play.watches_page(fact(it)));
    assert_eq!(watched(measuring("objects")), [true, false, false]);
    assert_eq!(watched(measuring("nobody")), [false; 3]);
}

#[test]
fn a_measurement_that_saw_no_allocation_is_an_error() {
    let error = measuring("nobody").finish_lifetimes().unwrap_err();
    assert!(error.contains("no process named nobody"), "{error}");
    assert_eq!(Harness::new(&IN_PROGRAM).finish_lifetimes(), Ok(None));
}
