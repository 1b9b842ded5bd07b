//! Lets the search find a copy that crosses a *seam*: the border between two pages that are
//! neighbours in a process, but not in the machine.

use std::ops::Range;

use linger_introspection::UserPage;
use linger_journal::Space;
use linger_taint_engine::flows::Location;

use super::holders::PAGE;
use super::scope::SWAP;

/// A window is not made longer than this, unless a single seam needs more.
const MAX_WINDOW_BYTES: u64 = 16 << 20;

/// The bytes around one seam, or around several that are close together.
#[derive(Debug, PartialEq, Eq)]
pub struct Window {
    /// Where each part lies and how long it is, in virtual order. A part lies within one page.
    pub parts: Vec<(Location, u64)>,
    /// The offset of each seam in the window.
    pub seams: Vec<u64>,
}

impl Window {
    pub fn is_crossed_by(&self, range: &Range<u64>) -> bool {
        let next = self.seams.partition_point(|&seam| seam <= range.start);
        self.seams.get(next).is_some_and(|&seam| seam < range.end)
    }

    /// Cuts a range of the window into parts, each with the place in the machine where it starts.
    pub fn cut(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, Location)> {
        let mut end = 0;
        self.parts.iter().filter_map(move |&(place, size)| {
            let start = end;
            end += size;
            let part = range.start.max(start)..range.end.min(end);
            let place = place.plus((part.start - start) as usize);
            (!part.is_empty()).then_some((part, place))
        })
    }
}

/// Gives windows that show each seam with up to `reach` bytes on either side of it.
pub fn windows(pages: &[UserPage], reach: u64) -> Vec<Window> {
    let located = pages.iter().filter_map(|page| {
        let place = page.ram.map(|it| Space::Ram.at(it.0));
        Some((page.address.0, place.or(page.swap.map(|it| SWAP.at(it)))?))
    });
    let located = Vec::from_iter(located);
    let runs = located.chunk_by(|a, b| a.0.wrapping_add(PAGE) == b.0);
    runs.flat_map(|run| windows_in(run, reach)).collect()
}

/// `run` has the address and the place of each page in a contiguous range of virtual memory.
fn windows_in(run: &[(u64, Location)], reach: u64) -> Vec<Window> {
    let mut groups: Vec<Vec<u64>> = Vec::new();
    for index in (1..run.len()).filter(|&it| run[it - 1].1.plus(PAGE as usize) != run[it].1) {
        let seam = index as u64 * PAGE;
        let is_near = |group: &&mut Vec<u64>| {
            seam - group[group.len() - 1] < 2 * reach && seam - group[0] < MAX_WINDOW_BYTES
        };
        match groups.last_mut().filter(is_near) {
            Some(group) => group.push(seam),
            None => groups.push(vec![seam]),
        }
    }
    let window = |seams: Vec<u64>| {
        let start = seams[0].saturating_sub(reach);
        let end = (seams[seams.len() - 1] + reach).min(run.len() as u64 * PAGE);
        let parts = (start / PAGE..end.div_ceil(PAGE)).map(|index| {
            let part = start.max(index * PAGE)..end.min((index + 1) * PAGE);
            let place = run[index as usize].1.plus((part.start % PAGE) as usize);
            (place, part.end - part.start)
        });
        Window {
            parts: parts.collect(),
            seams: seams.iter().map(|seam| seam - start).collect(),
        }
    };
    groups.into_iter().map(window).collect()
}

#[cfg(test)]
mod tests {
    use linger_introspection::{PhysAddr, VirtAddr};

    use super::*;

    /// Takes the numbers of virtual pages, each with the number of its physical page.
    fn pages(numbers: &[(u64, u64)]) -> Vec<UserPage> {
        let page = |&(address, ram): &(u64, u64)| UserPage {
            address: VirtAddr(address * PAGE),
            ram: Some(PhysAddr(ram * PAGE)),
            swap: None,
        };
        numbers.iter().map(page).collect()
    }

    #[test]
    fn only_virtual_neighbours_that_lie_apart_have_a_seam() {
        let found = windows(&pages(&[(1, 7), (2, 8), (3, 5), (9, 1)]), 16);
        let parts = vec![(Space::Ram.at(0x8ff0), 16), (Space::Ram.at(0x5000), 16)];
        let seams = vec![16];
        assert_eq!(found, [Window { parts, seams }]);
        assert!(found[0].is_crossed_by(&(15..17)));
        assert!(!found[0].is_crossed_by(&(0..16)) && !found[0].is_crossed_by(&(16..32)));
        let pieces = Vec::from_iter(found[0].cut(10..20).map(|(at, it)| (at, it.address)));
        assert_eq!(pieces, [(10..16, 0x8ffa), (16..20, 0x5000)]);
    }

    #[test]
    fn a_long_secret_gets_one_window_over_several_seams() {
        let [window] = &windows(&pages(&[(1, 9), (2, 7), (3, 5)]), 5000)[..] else {
            panic!("the seams are within reach of each other");
        };
        assert_eq!(window.seams, [PAGE, 2 * PAGE]);
        let parts = [9, 7, 5].map(|it| (Space::Ram.at(it * PAGE), PAGE));
        assert_eq!(window.parts, parts);
    }
}
