//! Turns hits and the remaining taint into rows, so that every tainted byte is in exactly one row.
//!
//! Adjacent hits in the same spelling become one readable row (`plain` or `encoded`), together with
//! the tainted zeros that pad them. Among the other tainted bytes, runs in which each byte depends
//! on one byte of the secret become `transformed` rows, and the rest become `derived` rows.

use std::cmp::Reverse;
use std::ops::Range;

use linger_records::{Assessment, Form, Holder, Row};

use super::area::Area;
use super::hit::{Hit, HitKind, each_position};
use super::seeds::Seeds;
use super::spelling::PLAIN;
use crate::offset::{self, OffsetSet};
use crate::tag::{self, is_single};

/// The most padding on each side of a hit. One character in a 32-byte vector register has this
/// much.
const MAX_PADDING_BYTES: usize = 31;
/// Values that the high byte of a character's keysym has in Linux's keymap, either as stored or
/// after the kernel has extracted the type.
const KEYSYM_TYPES: [u8; 3] = [0xf0, 0xfb, 0x0b];
/// In the output of a hash, single and mixed tags alternate constantly, which would give a row for
/// every few bytes. So only this many runs of single tags, the longest, get a row of their own.
const MAX_TRANSFORMED_ROWS: usize = 3;
/// If there are more runs than that, a run must also be this long to get a row.
const MIN_TRANSFORMED_BYTES_IN_NOISE: usize = 8;

pub struct RowMaker<'a> {
    pub secret: &'a str,
    pub secret_length: usize,
    pub seeds: &'a Seeds,
    pub area: &'a Area<'a>,
}

/// Bytes that cannot be ruled out as the secret's must not pass a check.
fn unplaced() -> Assessment {
    Assessment {
        material: Some("unplaced".into()),
        description: Some(
            "bytes that may be the secret's own, at offsets that sampling lost".into(),
        ),
        ..Assessment::default()
    }
}

impl RowMaker<'_> {
    /// Makes the rows. `hits` and `stretches` must each be sorted and free of overlaps.
    pub fn cover(&self, hits: &[Hit], stretches: &[Range<usize>]) -> Vec<Row> {
        let padded = self.padded(hits);
        let groups = padded.chunk_by(|(left, a), (right, b)| {
            left.end == right.start
                && a.spelling.name == b.spelling.name
                && !a.lacks_taint()
                && !b.lacks_taint()
        });
        let mut rows: Vec<Row> = groups.map(|group| self.readable_row(group)).collect();

        let mut read = padded.iter().map(|(span, _)| span).peekable();
        let mut at = 0;
        for stretch in stretches {
            at = at.max(stretch.start);
            while let Some(span) = read.next_if(|span| span.start < stretch.end) {
                self.add_unreadable_rows(at..span.start, &mut rows);
                at = at.max(span.end);
            }
            self.add_unreadable_rows(at..stretch.end, &mut rows);
        }
        rows.sort_by_key(|row| row.address);
        rows
    }

    /// Makes a tracked row with no encoding. For a readable form, the caller fills in the
    /// positions.
    pub fn row(&self, span: Range<usize>, form: Form) -> Row {
        let limit = if form.is_readable() {
            span.len()
        } else {
            Row::CONTENT_LIMIT
        };
        let kept = span.start..span.end.min(span.start + limit);
        let is_unplaced =
            form == Form::Transformed && self.seeds.may_be_unplaced(self.area, span.clone());
        Row {
            secret: self.secret.into(),
            place: self.area.place,
            address: self.area.address_of(span.start),
            length: span.len() as u64,
            content: self.area.bytes[kept.clone()].to_vec(),
            tags: self.area.tags[kept].to_vec(),
            form,
            encoding: None,
            positions: if form == Form::Transformed && !is_unplaced {
                self.tagged_positions(span)
            } else {
                Vec::new()
            },
            tracked: true,
            holder: Holder::default(),
            flows: Vec::new(),
            assessment: match is_unplaced {
                true => unplaced(),
                false => Assessment::default(),
            },
        }
    }

    fn tagged_positions(&self, span: Range<usize>) -> Vec<u32> {
        if offset::is_needed_for(self.secret_length) {
            let exact = span.filter_map(|at| self.area.offset_in_secret(at).exact());
            let ranges = OffsetSet::from_iter(exact.filter(|&it| it < self.secret_length)).ranges();
            return ranges.into_iter().flatten().collect();
        }
        let mut seen = [false; 256];
        for &tag in &self.area.tags[span] {
            seen[usize::from(tag)] = true;
        }
        let positions = (0..self.secret_length)
            .filter(|&position| seen[usize::from(tag::of_position(position))]);
        positions.map(|position| position as u32).collect()
    }

    fn readable_row(&self, group: &[(Range<usize>, &Hit)]) -> Row {
        let (first, hit) = &group[0];
        let span = first.start..group[group.len() - 1].0.end;
        let encoding = Some(hit.spelling.name).filter(|&name| name != PLAIN);
        let positions = each_position(group.iter().map(|(_, hit)| hit.positions()));
        Row {
            encoding: encoding.map(String::from),
            positions,
            tracked: hit.kind != HitKind::UntaintedCopy,
            ..self.row(
                span,
                if encoding.is_some() {
                    Form::Encoded
                } else {
                    Form::Plain
                },
            )
        }
    }

    /// Widens each hit over adjacent tainted bytes that only pad its value: zeros, sign extension,
    /// or the type byte of a keysym.
    fn padded<'r>(&self, hits: &'r [Hit<'r>]) -> Vec<(Range<usize>, &'r Hit<'r>)> {
        let Area { bytes, tags, .. } = *self.area;
        let mut padded = Vec::with_capacity(hits.len());
        let mut previous_end = 0;
        for (number, hit) in hits.iter().enumerate() {
            let Range { mut start, mut end } = hit.span;
            if !hit.lacks_taint() {
                let floor = previous_end.max(start.saturating_sub(MAX_PADDING_BYTES));
                while start > floor && tags[start - 1] != 0 && bytes[start - 1] == 0 {
                    start -= 1;
                }
                let next_start = hits
                    .get(number + 1)
                    .map_or(bytes.len(), |next| next.span.start);
                let ceiling = next_start.min(end + MAX_PADDING_BYTES);
                let is_keysym = |at: usize| {
                    hit.spelling.name == PLAIN
                        && tags[at] == tags[at - 1]
                        && KEYSYM_TYPES.contains(&bytes[at])
                };
                end += usize::from(end < ceiling && is_keysym(end));
                let extends =
                    |at: usize| bytes[at] == 0 || (bytes[at] == 0xff && bytes[at - 1] >= 0x80);
                while end < ceiling && tags[end] != 0 && extends(end) {
                    end += 1;
                }
            }
            previous_end = end;
            padded.push((start..end, hit));
        }
        padded
    }

    fn add_unreadable_rows(&self, span: Range<usize>, rows: &mut Vec<Row>) {
        if span.is_empty() {
            return;
        }
        let mut at = span.start;
        for run in self.transformed_runs(span.clone()) {
            if at < run.start {
                rows.push(self.row(at..run.start, Form::Derived));
            }
            at = run.end;
            rows.push(self.row(run, Form::Transformed));
        }
        if at < span.end {
            rows.push(self.row(at..span.end, Form::Derived));
        }
    }

    /// Returns the runs of single-position tags that get rows of their own, in address order.
    fn transformed_runs(&self, span: Range<usize>) -> Vec<Range<usize>> {
        let mut longest: Vec<Range<usize>> = Vec::new();
        // Most of a hash's or a cipher's output has one mixed tag throughout.
        let tags = &self.area.tags[span.clone()];
        if !is_single(tags[0]) && tags[1..] == tags[..tags.len() - 1] {
            return longest;
        }
        let (mut at, mut run_count) = (span.start, 0);
        for run in tags.split(|&tag| !is_single(tag)) {
            run_count += usize::from(!run.is_empty());
            let to_beat = longest.get(MAX_TRANSFORMED_ROWS - 1).map_or(0, Range::len);
            if run.len() > to_beat {
                longest.push(at..at + run.len());
                longest.sort_by_key(|run| Reverse(run.len()));
                longest.truncate(MAX_TRANSFORMED_ROWS);
            }
            at += run.len() + 1;
        }
        if run_count > MAX_TRANSFORMED_ROWS {
            longest.retain(|run| run.len() >= MIN_TRANSFORMED_BYTES_IN_NOISE);
        }
        longest.sort_by_key(|run| run.start);
        longest
    }
}
