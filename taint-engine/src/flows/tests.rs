//! Tests of the flow log and the sampler.

use linger_records::FlowId;

use super::{Act, Location, Log, Permit, Sampler, Sampling};
use crate::tag;

const MIXED: u8 = 0xff;

fn ram(address: u64) -> Location {
    Location { space: 0, address }
}

fn write(
    log: &mut Log<()>,
    (author, ns): (u32, u64),
    at: u64,
    tags: &[u8],
    parent: Option<FlowId>,
) {
    let parents = vec![parent; tags.len()];
    log.write(
        Act { author, ns },
        (ram(at), 0),
        (tags, &[]),
        &parents,
        || (),
    );
}

fn extents(log: &Log<()>) -> Vec<(u64, u64)> {
    let entries = log.entries().iter();
    entries
        .map(|entry| (entry.start.address, entry.length))
        .collect()
}

#[test]
fn neighbours_merge_only_with_one_author_parent_and_moment() {
    let mut log = Log::default();
    for (act, at, parent) in [
        ((0, 0), 100, None),
        ((0, 10), 101, None),
        ((0, 20), 99, None),
        ((0, 30), 102, Some(0)),
        ((1, 40), 103, Some(0)),
        ((1, 1_000_000), 104, Some(0)),
    ] {
        write(
            &mut log,
            act,
            at,
            &[tag::of_position(at as usize - 99)],
            parent,
        );
    }
    assert_eq!(extents(&log), [(99, 3), (102, 1), (103, 1), (104, 1)]);
    assert_eq!(log.entries()[0].codes, 0b111);
}

#[test]
fn a_copy_lives_until_its_last_byte_goes() {
    let mut log = Log::default();
    write(&mut log, (0, 5), 0, &[tag::of_position(0); 4], None);
    log.erase(ram(0), 2, 6);
    write(&mut log, (1, 7), 2, &[MIXED], None);
    assert_eq!(log.entries()[0].overwritten_ns, None);
    let mut writers = [None; 4];
    log.last_writers(ram(0), &[0, 0, MIXED, MIXED], &mut writers);
    assert_eq!(writers, [None, None, Some(1), Some(0)]);

    write(&mut log, (1, 8), 3, &[0], None);
    assert_eq!(log.entries()[0].overwritten_ns, Some(8));
}

#[test]
fn noise_cannot_use_up_the_budget_of_the_rest() {
    let mut log = Log::with_budget(8);
    for page in 0..1000 {
        write(&mut log, (0, page), page * 4096, &[MIXED], None);
    }
    assert_eq!((log.entries().len(), log.writes_past_budget()), (9, 992));

    write(&mut log, (0, 2000), 8, &[tag::of_position(3)], Some(0));
    let last = log.entries().last().unwrap();
    assert_eq!(
        (last.parent, last.is_folded, last.note),
        (Some(0), false, Some(()))
    );
}

#[test]
fn last_writers_are_those_of_a_plain_array() {
    let (mut log, mut expected) = (Log::default(), vec![None; 8192]);
    let mut state = 1u64;
    let mut below = |limit: u64| {
        state = state
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (state >> 33) % limit
    };
    for author in 0..3000 {
        let (start, size) = (4000 + below(200) as usize, 1 + below(24) as usize);
        let is_clean = below(3) == 0;
        write(
            &mut log,
            (author, 0),
            start as u64,
            &vec![if is_clean { 0 } else { MIXED }; size],
            None,
        );
        expected[start..start + size].fill((!is_clean).then_some(author));
        let mut flows = vec![None; 300];
        log.last_writers(ram(3990), &[MIXED; 300], &mut flows);
        let authors = flows
            .iter()
            .map(|flow| flow.map(|id| log.entries()[id as usize].author));
        assert!(authors.eq(expected[3990..4290].iter().copied()));
    }
}

#[test]
fn a_sample_stands_for_the_unlogged_stores_to_its_page() {
    let (mut log, plain) = (Log::default(), tag::of_position(0));
    write(&mut log, (0, 1), 0, &[plain; 2], None);
    write(&mut log, (0, 100_000), 8, &[plain], None);
    log.sample(
        Act {
            author: 1,
            ns: 200_000,
        },
        (ram(100), 0),
        &[MIXED],
        None,
        || (),
    );
    let mut tags = [0; 4096];
    (tags[0], tags[8], tags[4000]) = (plain, MIXED, MIXED);
    log.settle(ram(0), &tags, true, 300_000);

    let mut flows = [None; 4096];
    log.last_writers(ram(0), &tags, &mut flows);
    assert_eq!(
        [0, 1, 8, 4000].map(|at| flows[at]),
        [Some(0), None, Some(2), Some(2)]
    );
    let ends = |log: &Log<()>| Vec::from_iter(log.entries().iter().map(|it| it.overwritten_ns));
    assert_eq!(ends(&log), [None, Some(300_000), None]);
    log.settle(ram(0), &[0; 4096], false, 400_000);
    assert_eq!(ends(&log), [Some(400_000), Some(300_000), Some(400_000)]);
}

#[test]
fn a_burst_of_noise_starts_sampling_that_spares_the_rest_and_ends() {
    let mut sampler = Sampler::new(16);
    let (noise, plain) = ([sampler.noise(), 0], [tag::of_position(3)]);
    let spent = (1..).find(|_| sampler.spend([&noise, &[]], 0).is_some());
    assert_eq!(
        (spent, sampler.sampling()),
        (Some(1 << 15), Sampling::Noise)
    );
    assert!(sampler.may_go_unlogged(&noise) && !sampler.may_go_unlogged(&plain));

    sampler.grant(ram(8), Permit::Erase);
    assert!(
        sampler.may_store_unlogged(ram(0), &noise, &[0])
            && !sampler.may_store_unlogged(ram(0), &[0], &noise)
    );
    assert_eq!(sampler.revoke_all(), [(ram(0), Permit::Erase)]);
    assert!(!sampler.may_store_unlogged(ram(0), &noise, &[0]));
    assert_eq!(
        [1000, 1_000_000_000].map(|ns| sampler.relax(ns)),
        [None, Some(Sampling::Nothing)]
    );
}
