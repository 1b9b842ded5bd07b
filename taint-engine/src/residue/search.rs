//! The cross-check: finds whole copies of the secret by their content alone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use aho_corasick::{AhoCorasick, Span, packed};
use linger_records::Place;

use super::Area;
use super::layout::Layout;
use super::reading::{Origin, Reading};
use super::spelling::Spelling;

/// Fewer bytes that are not zero turn up by chance in gigabytes.
const MIN_SECRET_BYTES: usize = 6;
/// One pass looks for this many bytes of every spelling at once; the rest is compared at each hit.
const ANCHOR_BYTES: usize = 4;
/// How many symbols, spread over the secret, are compared before all of them are.
const PROBES: usize = 16;

/// Where anchor bytes begin: at symbol `index` of a spelling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Anchor {
    spelling: usize,
    index: usize,
}

pub struct Search {
    anchors: BTreeMap<[u8; ANCHOR_BYTES], BTreeSet<Anchor>>,
    finder: Finder,
    /// Spellings with no fixed anchor, which only occur in VGA memory.
    unanchored: Vec<usize>,
    excluded: BTreeSet<&'static str>,
}

impl Search {
    pub fn new(spellings: &[Spelling], secret: &[u8]) -> Self {
        let too_short = secret.iter().filter(|&&byte| byte != 0).count() < MIN_SECRET_BYTES;
        let mut anchors: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        let (mut unanchored, mut excluded) = (Vec::new(), BTreeSet::new());
        for (number, spelling) in spellings
            .iter()
            .enumerate()
            .filter(|(_, spelling)| !spelling.layout.is_key())
        {
            if too_short {
                excluded.insert(spelling.name);
            } else if spelling.layout == Layout::Cell {
                unanchored.push(number);
            } else {
                let index = most_varied_index(spelling);
                for bytes in anchor_bytes(spelling, index) {
                    anchors.entry(bytes).or_default().insert(Anchor {
                        spelling: number,
                        index,
                    });
                }
            }
        }
        Self {
            finder: Finder::new(anchors.keys()),
            anchors,
            unanchored,
            excluded,
        }
    }

    pub fn excluded(&self) -> impl Iterator<Item = &'static str> {
        self.excluded.iter().copied()
    }

    pub fn exclude_existing(&mut self, spellings: &[Spelling], mut bytes: &[u8]) {
        while let ControlFlow::Break(copy) =
            self.each_copy(spellings, bytes, Place::Ram, ControlFlow::Break)
        {
            self.excluded.insert(copy.spelling.name);
            let searched = |number: usize| spellings[number].name != copy.spelling.name;
            self.unanchored.retain(|&number| searched(number));
            self.anchors.retain(|_, anchors| {
                anchors.retain(|anchor| searched(anchor.spelling));
                !anchors.is_empty()
            });
            self.finder = Finder::new(self.anchors.keys());
            // A copy in a longer spelling may have begun before this one.
            bytes = &bytes[copy
                .span
                .start
                .saturating_sub(Layout::Fixnum.width() * copy.span.len())..];
        }
    }

    /// The copies that lack taint on a symbol that is not public.
    pub fn missed_copies<'a>(&self, spellings: &'a [Spelling], area: &Area) -> Vec<Reading<'a>> {
        let mut missed = Vec::new();
        let _ = self.each_copy(spellings, area.bytes, area.place, |copy| {
            let (mut some_tainted, mut some_missed) = (false, false);
            for (span, _) in copy.symbols(area.bytes) {
                let tainted = area.tag_of(span.clone()) != 0;
                some_tainted |= tainted;
                some_missed |= !tainted && !area.touches_public(&span);
            }
            if some_missed {
                let origin = if some_tainted {
                    Origin::PartlyTaintedCopy
                } else {
                    Origin::UntaintedCopy
                };
                missed.push(Reading { origin, ..copy });
            }
            ControlFlow::<()>::Continue(())
        });
        missed
    }

    fn each_copy<'a, T>(
        &self,
        spellings: &'a [Spelling],
        bytes: &[u8],
        place: Place,
        mut visit: impl FnMut(Reading<'a>) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        let mut last_copy_end = vec![0; spellings.len()];
        let mut try_at = |number: usize, at: usize, index: usize| {
            if at >= last_copy_end[number]
                && let Some(copy) = whole_copy(&spellings[number], bytes, at, index)
            {
                last_copy_end[number] = copy.span.end;
                return visit(copy);
            }
            ControlFlow::Continue(())
        };
        let mut from = 0;
        while let Some(hit) = self.finder.find(bytes, from) {
            for anchor in &self.anchors[&bytes[hit..hit + ANCHOR_BYTES]] {
                try_at(anchor.spelling, hit, anchor.index)?;
            }
            from = hit + 1;
        }
        for &number in self
            .unanchored
            .iter()
            .filter(|&&number| spellings[number].occurs_in(place))
        {
            (0..bytes.len()).try_for_each(|at| try_at(number, at, 0))?;
        }
        ControlFlow::Continue(())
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

/// Where the next few symbols differ most, so that their bytes are not mere padding in memory.
fn most_varied_index(spelling: &Spelling) -> usize {
    let symbols = &spelling.symbols;
    let window = ANCHOR_BYTES.div_ceil(spelling.layout.width());
    let mut best = (0, 0);
    for start in 0..=symbols.count() - window {
        let value = |index| symbols.exact(index);
        let indices = start..start + window;
        if indices.clone().any(|index| value(index).is_none()) {
            continue;
        }
        let is_new = |&index: &usize| {
            value(index) != Some(0) && (start..index).all(|earlier| value(earlier) != value(index))
        };
        let score = 1 + indices.filter(is_new).count();
        if score > best.0 {
            best = (score, start);
        }
        if score > window {
            break;
        }
    }
    best.1
}

/// Each way in which the symbols from `index` on can begin.
fn anchor_bytes(spelling: &Spelling, index: usize) -> Vec<[u8; ANCHOR_BYTES]> {
    let mut anchors = Vec::new();
    let mut prefixes = vec![Vec::new()];
    for index in index..spelling.symbols.count() {
        let encodings = spelling.layout.encodings(spelling.symbols.get(index).0);
        prefixes = prefixes
            .iter()
            .flat_map(|prefix: &Vec<u8>| {
                encodings
                    .iter()
                    .map(move |next| [&prefix[..], next].concat())
            })
            .collect();
        prefixes.retain(|prefix| {
            let anchor = prefix.first_chunk();
            anchors.extend(anchor.copied());
            anchor.is_none()
        });
        if prefixes.is_empty() {
            break;
        }
    }
    anchors
}

/// The vector searcher is many times faster, but not there for every host or set of anchors.
enum Finder {
    Nothing,
    Vector(packed::Searcher),
    Automaton(AhoCorasick),
}

impl Finder {
    fn new<'a>(anchors: impl ExactSizeIterator<Item = &'a [u8; ANCHOR_BYTES]> + Clone) -> Self {
        if anchors.len() == 0 {
            return Self::Nothing;
        }
        match packed::Searcher::new(anchors.clone()) {
            Some(searcher) => Self::Vector(searcher),
            None => {
                Self::Automaton(AhoCorasick::new(anchors).expect("a few short anchors always fit"))
            }
        }
    }

    fn find(&self, bytes: &[u8], from: usize) -> Option<usize> {
        let rest = Span::from(from..bytes.len());
        let found = match self {
            Self::Nothing => None,
            Self::Vector(searcher) => searcher.find_in(bytes, rest),
            Self::Automaton(automaton) => {
                automaton.find(aho_corasick::Input::new(bytes).span(rest))
            }
        };
        found.map(|found| found.start())
    }
}
