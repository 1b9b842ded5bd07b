use linger_records::FlowId;

use super::{Act, Location, Log};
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
    log.write(Act { author, ns }, (ram(at), 0), tags, &parents, || ());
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
    assert_eq!(log.entries()[0].positions, 0b111);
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
