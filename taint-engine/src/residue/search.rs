//! The cross-check: finds whole copies of the secret by their content alone.

use std::collections::BTreeSet;

use linger_records::Place;

use super::Area;
use super::anchors::Anchors;
use super::layout::Layout;
use super::quota::Quota;
use super::reading::{Origin, Reading};
use super::spelling::Spelling;

/// Fewer bytes than this, zeros aside, turn up by chance in gigabytes.
const MIN_BYTES: usize = 6;
/// How many symbols, spread over the secret, are compared before all of them are.
const PROBES: usize = 16;

pub struct Search {
    anchors: Anchors,
    /// Spellings with no fixed word, which only occur in VGA memory.
    unanchored: Vec<usize>,
    excluded: BTreeSet<&'static str>,
}

impl Search {
    pub fn new(spellings: &[Spelling], secret: &[u8]) -> Self {
        let substance = secret.iter().filter(|&&byte| byte != 0).count();
        let too_short = spellings.iter().filter(|spelling| {
            !spelling.layout.is_key() && substance.min(spelling.exact_bytes()) < MIN_BYTES
        });
        Self::excluding(spellings, too_short.map(|spelling| spelling.name).collect())
    }

    fn excluding(spellings: &[Spelling], excluded: BTreeSet<&'static str>) -> Self {
        let (unanchored, anchored): (Vec<_>, Vec<_>) = (0..spellings.len())
            .filter(|&number| !spellings[number].layout.is_key())
            .filter(|&number| !excluded.contains(spellings[number].name))
            .partition(|&number| spellings[number].layout == Layout::Cell);
        Self {
            anchors: Anchors::new(spellings, &anchored),
            unanchored,
            excluded,
        }
    }

    pub fn excluded(&self) -> impl Iterator<Item = &'static str> {
        self.excluded.iter().copied()
    }

    pub fn exclude_existing(&mut self, spellings: &[Spelling], bytes: &[u8]) {
        let mut excluded = self.excluded.clone();
        self.each_copy(spellings, bytes, Place::Ram, |copy| {
            excluded.insert(copy.spelling.name);
        });
        if excluded != self.excluded {
            *self = Self::excluding(spellings, excluded);
        }
    }

    /// Every whole copy, but for the clean ones that are public.
    pub fn copies<'a>(&self, spellings: &'a [Spelling], area: &Area) -> Vec<Reading<'a>> {
        let (mut copies, mut quota) = (Vec::new(), Quota::default());
        self.each_copy(spellings, area.bytes, area.place, |copy| {
            if quota.is_spent() {
                return;
            }
            let (mut some_tainted, mut some_missed, mut some_public) = (false, false, false);
            for (span, _) in copy.symbols(area.bytes) {
                if area.tag_of(span.clone()) != 0 {
                    some_tainted = true;
                } else if area.touches_public(&span) {
                    some_public = true;
                } else {
                    some_missed = true;
                }
            }
            let origin = match (some_tainted, some_missed) {
                (true, true) => Some(Origin::PartlyTaintedCopy),
                (false, true) => Some(Origin::UntaintedCopy),
                (_, false) => (!some_public).then_some(Origin::Taint),
            };
            if let Some(origin) = origin {
                quota.count(&copy.span);
                copies.push(Reading { origin, ..copy });
            }
        });
        copies
    }

    fn each_copy<'a>(
        &self,
        spellings: &'a [Spelling],
        bytes: &[u8],
        place: Place,
        mut visit: impl FnMut(Reading<'a>),
    ) {
        let mut last_copy_end = vec![0; spellings.len()];
        let mut try_at = |number: usize, at: usize, index: usize| {
            if at >= last_copy_end[number]
                && let Some(copy) = whole_copy(&spellings[number], bytes, at, index)
            {
                last_copy_end[number] = copy.span.end;
                visit(copy);
            }
        };
        self.anchors.scan(bytes, |anchor, at| {
            try_at(anchor.spelling, at, anchor.index)
        });
        for &number in &self.unanchored {
            if spellings[number].occurs_in(place) {
                (0..bytes.len()).for_each(|at| try_at(number, at, 0));
            }
        }
    }
}

fn whole_copy<'a>(
    spelling: &'a Spelling,
    bytes: &[u8],
    at: usize,
    index: usize,
) -> Option<Reading<'a>> {
    if spelling.layout != Layout::Url {
        // Without this a long part of a repetitive secret is walked again from each of its bytes.
        let (width, count) = (spelling.layout.width(), spelling.symbols.count());
        let copy = bytes
            .get(at.checked_sub(index * width)?..)?
            .get(..count * width)?;
        for probe in (0..count).rev().step_by(count.div_ceil(PROBES)) {
            spelling.match_start(&copy[probe * width..], probe)?;
        }
    }
    Reading::grow(spelling, bytes, at, index, |_, _| true)
        .filter(|copy| copy.is_whole() && copy.is_telling(bytes))
}
