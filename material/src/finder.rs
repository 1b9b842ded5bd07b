//! Applies every rule to a range of memory.

use std::ops::Range;

use crate::describe::{Match, describe};
use crate::expansions::Key;
use crate::hit::{self, Hit};
use crate::memory::{Memory, neighbourhoods, used_parts};
use crate::pattern::{Arrangement, Pattern};
use crate::rules::{Limbs, Runs, Search, Tagged};
use crate::shapes::{self, FoundKey, Shape};
use crate::value::{Gives, Subject, Value};

/// Limbs and text take most of the index, so later subjects are searched for without them.
const THOROUGH_SUBJECTS: usize = 64;
/// No schedule reaches further than this from one of its round keys.
const SCHEDULE_BYTES: usize = 256;

#[derive(Debug, Default)]
pub struct Found {
    /// These are sorted, and do not overlap.
    pub matches: Vec<Match>,
    /// The tainted keys that their shapes gave away, and that are not a part of a known value.
    pub new_keys: Vec<FoundKey>,
    /// Whether there were too many matches to give them all.
    pub is_cut_short: bool,
}

pub struct Finder {
    values: Vec<Value>,
    runs: Runs,
    limbs: Limbs,
    tagged: Vec<Tagged>,
}

impl Finder {
    pub fn new(subjects: &[Subject]) -> Self {
        let (mut values, mut tagged) = (Vec::new(), Vec::new());
        for (number, subject) in subjects.iter().enumerate() {
            tagged.extend(Tagged::new(values.len(), &subject.tags));
            values.extend(subject.values(number));
        }
        Self {
            tagged,
            ..Self::of_values(values)
        }
    }

    fn of_values(values: Vec<Value>) -> Self {
        let is_thorough = |value: &Value| value.subject < THOROUGH_SUBJECTS;
        let patterns = values.iter().enumerate().flat_map(|(number, value)| {
            let all = Arrangement::all_for(value, value.is_searched).into_iter();
            let wanted = all.filter(move |it| is_thorough(value) || !it.has_digits());
            wanted.map(move |arrangement| Pattern::new(number, value, arrangement))
        });
        let is_number = |value: &Value| match value.gives {
            Gives::Key(expansion, _) => expansion.is_number(),
            _ => true,
        };
        Self {
            runs: Runs::new(patterns.collect(), &values),
            limbs: Limbs::new(&values, |it| is_thorough(it) && is_number(it)),
            tagged: Vec::new(),
            values,
        }
    }

    /// Tells whether [`Self::find`] looks among the clean bytes too.
    pub fn searches_clean_memory(&self) -> bool {
        self.values.iter().any(|it| it.is_searched)
    }

    /// Tells whether `key` is a part of a subject, or of what one decodes to.
    pub fn knows(&self, key: &[u8]) -> bool {
        self.holder_of(key).is_some()
    }

    fn holder_of(&self, key: &[u8]) -> Option<(&Value, Range<usize>)> {
        let mut values = self.values.iter().filter(|it| !it.is_expansion());
        values.find_map(|value| Some((value, value.locate(key)?)))
    }

    pub fn find(&self, memory: Memory) -> Found {
        let (hits, is_cut_short) = self.hits(memory);
        let mut found = Found {
            matches: self.describe(hits),
            new_keys: Vec::new(),
            is_cut_short,
        };
        for key in shapes::find(memory, neighbourhoods(memory)) {
            match self.holder_of(&key.value) {
                None => found.new_keys.push(key),
                Some(_) if key.shape != Shape::AesSchedule => {}
                Some(holder) => add_schedule(key, holder, memory, &mut found),
            }
        }
        found
    }

    /// Stops searching clean memory for a value in the layouts in which `bytes` hold it, because the
    /// guest had those before the secret entered, or has declared them public.
    pub fn exclude_existing(&mut self, bytes: &[u8]) {
        if self.searches_clean_memory() {
            let memory = Memory {
                address: 0,
                bytes,
                tags: &vec![0; bytes.len()],
                stretches: &[],
            };
            for hit in self.hits(memory).0 {
                let existing = &mut self.values[hit.value].existing;
                if !existing.contains(&hit.layout.kind()) {
                    existing.push(hit.layout.kind());
                }
            }
        }
    }

    pub fn has_exclusions(&self) -> bool {
        self.values.iter().any(|it| !it.existing.is_empty())
    }

    /// Excludes what an earlier finder for the same secret has excluded.
    pub fn inherit_exclusions(&mut self, earlier: &Self) {
        for old in earlier.values.iter().filter(|it| !it.existing.is_empty()) {
            let same = self.values.iter_mut().filter(|it| it.bytes == old.bytes);
            same.for_each(|it| it.existing.clone_from(&old.existing));
        }
    }

    fn hits(&self, memory: Memory) -> (Vec<Hit>, bool) {
        let mut search = Search {
            values: &self.values,
            address: memory.address,
            bytes: memory.bytes,
            tags: memory.tags,
            hits: Vec::new(),
        };
        let (searches_clean, end) = (self.searches_clean_memory(), memory.bytes.len());
        let mut clean_from = 0;
        for range in neighbourhoods(memory).chain(Some(end..end)) {
            if searches_clean {
                for part in used_parts(memory, clean_from..range.start) {
                    self.runs.find_in_clean(part.clone(), &mut search);
                    self.limbs.find(part, false, &mut search);
                }
            }
            clean_from = range.end;
            (self.tagged.iter()).for_each(|it| it.find(range.clone(), &mut search));
            self.runs.find_in_tainted(range.clone(), &mut search);
            self.limbs.find(range, true, &mut search);
        }
        let is_cut_short = search.is_full();
        (search.hits, is_cut_short)
    }

    fn describe(&self, hits: Vec<Hit>) -> Vec<Match> {
        let settled = hit::settle(hits).into_iter();
        settled
            .map(|it| describe(&it, &self.values[it.value]))
            .collect()
    }
}

/// A schedule that no rule has found may be of a part of the secret, such as its first 16 bytes.
fn add_schedule(
    key: FoundKey,
    (value, part): (&Value, Range<usize>),
    memory: Memory,
    found: &mut Found,
) {
    let inside = key.offset + key.value.len();
    let next = found.matches.partition_point(|it| it.span.end <= inside);
    if found
        .matches
        .get(next)
        .is_some_and(|it| it.span.contains(&inside) && it.material.is_some())
    {
        return;
    }
    let (bytes, used_as) = (&key.value[..], "");
    let finder = Finder::of_values(value.expand(Key { bytes, used_as }, part));
    let around = key.offset.saturating_sub(SCHEDULE_BYTES)..key.offset + SCHEDULE_BYTES;
    let around = around.start..around.end.min(memory.bytes.len());
    let stretches = std::slice::from_ref(&around);
    for new in finder.describe(
        finder
            .hits(Memory {
                stretches,
                ..memory
            })
            .0,
    ) {
        let next = found
            .matches
            .partition_point(|it| it.span.end <= new.span.start);
        if found
            .matches
            .get(next)
            .is_none_or(|it| new.span.end <= it.span.start)
        {
            found.matches.insert(next, new);
        }
    }
}
