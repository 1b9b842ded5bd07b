//! Knowing which pages have changed saves time, and changes no result.

use super::*;
use crate::PAGE;
use crate::residue::Pages;

const COUNT: usize = 8;

struct Machine {
    memory: Memory,
    versions: [u32; COUNT],
}

impl Machine {
    fn new() -> Self {
        Self {
            memory: clean(&[0; COUNT * PAGE]),
            versions: [0; COUNT],
        }
    }

    fn write(&mut self, at: usize, what: &Memory) {
        let span = at..at + what.bytes.len();
        self.memory.bytes[span.clone()].copy_from_slice(&what.bytes);
        self.memory.tags[span.clone()].copy_from_slice(&what.tags);
        (span.start / PAGE..span.end.div_ceil(PAGE)).for_each(|page| self.versions[page] += 1);
    }

    fn examine(&self, examiner: &Examiner) -> Examined {
        let taint = Vec::from_iter(self.memory.tags.chunks(PAGE).map(tag::union));
        let pages = Some(Pages {
            address: BASE,
            versions: &self.versions,
            taint: &taint,
        });
        joined(
            examiner,
            &Area {
                pages,
                ..self.memory.area()
            },
        )
    }
}

#[test]
fn pieces_that_come_and_go_at_the_edges_of_pages_give_the_same_rows() {
    let (mut machine, examiner) = (Machine::new(), Examiner::new("secret", SECRET));
    let (mut dice, mut with_clean_copy) = (random(7).map(usize::from), 0);
    let mut roll = |sides: usize| dice.next().unwrap() % sides;
    for _ in 0..400 {
        let cut = 1 + roll(SECRET.len() - 1);
        let at = (1 + roll(COUNT - 1)) * PAGE - [cut, roll(40)][roll(2)];
        let parts = match roll(4) {
            0 => [plain(SECRET), clean(b"-")],
            1 => [clean(&[0; 8]), clean(&[0; 24])],
            _ => [clean(&SECRET[..cut]), clean(&SECRET[cut..])],
        };
        // The second part completes a copy whose first page does not change again.
        for (at, part) in [(at, &parts[0]), (at + parts[0].bytes.len(), &parts[1])] {
            machine.write(at, part);
            let examined = machine.examine(&examiner);
            assert_eq!(examined, machine.memory.examine(&examiner));
            with_clean_copy += usize::from(examined.rows.iter().any(|row| !row.tracked));
        }
    }
    assert!(with_clean_copy > 100, "{with_clean_copy}");
}

#[test]
fn a_page_is_read_again_only_once_its_version_has_changed() {
    let (mut machine, examiner) = (Machine::new(), Examiner::new("secret", SECRET));
    machine.write(PAGE, &clean(b"other bytes"));
    assert_eq!(machine.examine(&examiner).rows, []);
    machine.memory.bytes[PAGE..][..SECRET.len()].copy_from_slice(SECRET);
    assert_eq!(machine.examine(&examiner).rows, []);
    machine.versions[1] += 1;
    assert_eq!(machine.examine(&examiner).rows.len(), 1);
}
