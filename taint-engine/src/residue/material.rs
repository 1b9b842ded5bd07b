//! Makes rows for *material*: bytes that give the secret away although they do not spell it.
//!
//! `linger_material` finds it by content. A piece of material takes its bytes from the unreadable
//! rows that it overlaps. A readable row stays as it is, and only gains a description.

use std::ops::Range;

use linger_material::{Finder, Match, Memory, Subject};
use linger_records::{Assessment, Decoded, Form, Row};

use super::rows::RowMaker;
use super::{Area, Examined, Examiner};
use crate::tag;

/// Fewer bytes than this are only the edge of a piece, where it may have matched by chance.
const LEAST_BYTES: usize = 4;
/// Each of the used keys that are parts of the secret costs a new index.
const MAX_USED_KEYS: usize = 64;

pub(super) struct Material {
    finder: Finder,
    source: Source,
}

enum Source {
    /// The examiner's own secret.
    Secret(Subject),
    /// Several keys, with these names. They get only the rows that are recoverable.
    Keys(Vec<String>),
}

impl Examiner {
    /// Makes the examiner find the secret's material too.
    pub fn with_material(mut self, secret: &[u8], decoded: &Decoded) -> Self {
        let subject = Subject {
            value: secret.to_vec(),
            decoded: decoded.clone(),
            tags: (0..secret.len()).map(tag::of_position).collect(),
            used_keys: Vec::new(),
        };
        self.material = Some(Material {
            finder: Finder::new(std::slice::from_ref(&subject)),
            source: Source::Secret(subject),
        });
        self
    }

    /// Makes an examiner for many keys at once. Their tags cannot tell them apart, so it goes by
    /// content alone, and each row has the name of its own key.
    pub fn of_keys(names: Vec<String>, keys: &[Subject]) -> Self {
        Self {
            secret_length: keys.iter().map(|it| it.value.len()).max().unwrap_or(0),
            material: Some(Material {
                finder: Finder::new(keys),
                source: Source::Keys(names),
            }),
            ..Self::new("", &[])
        }
    }

    /// Tells whether some material counts even if it has no taint.
    pub fn searches_clean_memory(&self) -> bool {
        (self.material.as_ref()).is_some_and(|it| it.finder.searches_clean_memory())
    }

    /// Tells whether `area` has such material. This is much quicker than [`Self::examine`].
    pub fn finds_clean_material(&self, area: &Area) -> bool {
        let memory = Memory {
            address: area.address,
            bytes: area.bytes,
            tags: area.tags,
            stretches: &[],
        };
        (self.material.iter()).any(|it| !it.finder.find(memory).matches.is_empty())
    }

    /// Tells whether a key that the guest has used is a part of the secret, or of what that decodes
    /// to. If so, what the guest makes of the key is found from here on.
    pub fn adopt_key(&mut self, key: &[u8], used_as: &str) -> bool {
        let Some(Material { finder, source }) = &mut self.material else {
            return false;
        };
        let (true, Source::Secret(subject)) = (finder.knows(key), source) else {
            return false;
        };
        let used = (key.to_vec(), used_as.to_owned());
        if !subject.used_keys.contains(&used) && subject.used_keys.len() < MAX_USED_KEYS {
            subject.used_keys.push(used);
            let earlier = std::mem::replace(finder, Finder::new(std::slice::from_ref(subject)));
            finder.inherit_exclusions(&earlier);
        }
        true
    }

    /// Tells whether some material is left to taint alone, because the guest held it without any.
    pub fn has_existing_material(&self) -> bool {
        (self.material.as_ref()).is_some_and(|it| it.finder.has_exclusions())
    }

    pub(super) fn is_of_keys(&self) -> bool {
        (self.material.as_ref()).is_some_and(|it| matches!(it.source, Source::Keys(_)))
    }

    pub(super) fn note_existing_material(&mut self, bytes: &[u8]) {
        (self.material.iter_mut()).for_each(|it| it.finder.exclude_existing(bytes));
    }

    pub(super) fn add_material(&self, to: &mut Examined, area: &Area, stretches: &[Range<usize>]) {
        let Some(Material { finder, source }) = &self.material else {
            return;
        };
        let found = finder.find(Memory {
            address: area.address,
            bytes: area.bytes,
            tags: area.tags,
            stretches,
        });
        to.is_cut_short |= found.is_cut_short;
        to.shaped_keys.extend(found.new_keys);
        let (maker, mut matches) = (self.row_maker(area), found.matches);
        matches.retain(|it| !area.touches_public(&it.span));
        to.rows = match source {
            Source::Keys(names) => (matches.iter())
                .map(|it| row_of_key(&names[it.subject], it, &maker))
                .collect(),
            Source::Secret(_) => {
                // The secret's spellings have their own rules.
                matches.retain(|it| it.material.is_some());
                carve(std::mem::take(&mut to.rows), &matches, &maker)
            }
        };
    }
}

/// Completes a part of a row that has a description. `within` is the part's offsets in the row.
pub(super) fn slice(row: &Row, mut part: Row, within: Range<usize>) -> Row {
    if row.assessment.material.is_none() {
        // A key's row has no spelling to match again, so its positions are shared out evenly.
        let share = |offset: usize| offset * row.positions.len() / row.length as usize;
        part.positions = row.positions[share(within.start)..share(within.end)].to_vec();
    } else if within.len() >= LEAST_BYTES {
        part.positions.clone_from(&row.positions);
    } else {
        return part;
    }
    part.assessment = row.assessment.clone();
    part
}

fn row_of_key(name: &str, found: &Match, maker: &RowMaker) -> Row {
    let form = match (&found.material, found.encoding) {
        (Some(_), _) => Form::Derived,
        (None, Some(_)) => Form::Encoded,
        (None, None) => Form::Plain,
    };
    Row {
        secret: name.to_owned(),
        encoding: found.encoding.map(String::from),
        ..row_of(found, found.span.clone(), form, maker)
    }
}

fn row_of(found: &Match, span: Range<usize>, form: Form, maker: &RowMaker) -> Row {
    Row {
        positions: found.positions.clone(),
        tracked: maker.area.tag_of(found.span.clone()) != 0,
        assessment: Assessment {
            material: found.material.clone(),
            description: Some(found.description.clone()),
            twins: None,
        },
        ..maker.row(span, form)
    }
}

/// Gives the bytes of `matches` rows of their own. Both lists are sorted and free of overlaps.
fn carve(mut rows: Vec<Row>, matches: &[Match], maker: &RowMaker) -> Vec<Row> {
    let span_of = |row: &Row| {
        let start = (row.address - maker.area.address) as usize;
        start..start + row.length as usize
    };
    let (mut carved, mut added) = (Vec::new(), Vec::new());
    for found in matches {
        let first = rows.partition_point(|row| span_of(row).end <= found.span.start);
        let count = rows[first..].partition_point(|row| span_of(row).start < found.span.end);
        let overlapped = &mut rows[first..first + count];
        let form = match overlapped.iter().any(|row| row.form == Form::Transformed) {
            true => Form::Transformed,
            false => Form::Derived,
        };
        let mut readable = Vec::from_iter(overlapped.iter_mut().filter(|it| it.form.is_readable()));
        let rest = without(found.span.clone(), readable.iter().map(|row| span_of(row)));
        if let [row] = &mut readable[..]
            && 2 * found.span.len() > row.length as usize
            && rest.iter().map(Range::len).sum::<usize>() < LEAST_BYTES
            && row.form == Form::Plain
        {
            row.assessment.description = Some(found.description.clone());
        }
        if readable.is_empty() || rest.iter().map(Range::len).sum::<usize>() >= LEAST_BYTES {
            added.extend(
                rest.iter()
                    .map(|span| row_of(found, span.clone(), form, maker)),
            );
            carved.extend(rest);
        }
    }
    if carved.is_empty() {
        return rows;
    }
    for row in rows {
        let span = span_of(&row);
        let from = &carved[carved.partition_point(|it| it.end <= span.start)..];
        let holes = &from[..from.partition_point(|it| it.start < span.end)];
        match holes.is_empty() {
            true => added.push(row),
            false => {
                let rest = without(span, holes.iter().cloned()).into_iter();
                added.extend(rest.map(|span| maker.row(span, row.form)));
            }
        }
    }
    added.sort_by_key(|row| row.address);
    added
}

/// Gives the parts of `span` that are in none of the sorted `holes`.
fn without(span: Range<usize>, holes: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let (mut parts, mut at) = (Vec::new(), span.start);
    for hole in holes.chain(Some(span.end..span.end)) {
        parts.push(at..hole.start.min(span.end));
        at = at.max(hole.end);
    }
    parts.retain(|part| !part.is_empty());
    parts
}
