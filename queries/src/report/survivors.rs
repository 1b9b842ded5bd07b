//! Plots the number of whole copies in each snapshot, when there are too many for the timeline.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use linger_records::State;

use super::colour;
use crate::error::Result;
use crate::store::read::charts::WholeCopies;
use crate::store::{Masked, Masks, Run, Store};

const LEAST_COPIES: u64 = 100;
const PLACES: usize = 12;
const WIDTH: f64 = 800.0;
const HEIGHT: f64 = 200.0;
const LABELS: usize = 18;

/// A count for each snapshot.
type Counts = Vec<u64>;

pub struct Plot {
    /// One curve for each kind of owner: its CSS class and its SVG points.
    pub curves: Vec<(&'static str, String)>,
    /// The height and the label of each power of ten.
    pub levels: Vec<(f64, u64)>,
    pub ticks: Vec<(f64, String)>,
    /// The places with the most copies at the end, each with its CSS class, label and counts.
    pub places: Vec<(&'static str, String, Counts)>,
    pub totals: Counts,
}

impl Plot {
    pub fn read(
        store: &Store,
        run: &Run,
        snapshots: &[(String, u64)],
        masks: &Masks,
    ) -> Result<Option<Self>> {
        let columns = BTreeMap::from_iter(snapshots.iter().map(|it| &it.0).zip(0..));
        let zeros = || vec![0; snapshots.len()];
        let (mut totals, mut kinds, mut places) = (zeros(), BTreeMap::new(), BTreeMap::new());
        for group in store.whole_copies(run, masks)? {
            let column: usize = columns[&group.snapshot];
            let kind = colour::of(group.place, group.owner);
            totals[column] += group.copies;
            kinds.entry(kind).or_insert_with(zeros)[column] += group.copies;
            places.entry((kind, label(&group))).or_insert_with(zeros)[column] += group.copies;
        }
        let most = totals.iter().copied().max().unwrap_or(0);
        if most < LEAST_COPIES || snapshots.len() < 2 {
            return Ok(None);
        }

        // The axis is logarithmic, and zero is drawn one step below 1.
        let powers = most.ilog10() + 1;
        let level = |copies: u64| {
            if copies == 0 {
                0.0
            } else {
                (copies as f64).log10() + 1.0
            }
        };
        let y = |copies| (HEIGHT * (1.0 - level(copies) / f64::from(powers + 1))).round();
        let x = |column: usize| (WIDTH * column as f64 / (snapshots.len() - 1) as f64).round();
        let points = |counts: Counts| {
            let points = counts.into_iter().enumerate();
            String::from_iter(
                points.map(|(column, copies)| format!("{},{} ", x(column), y(copies))),
            )
        };
        let levels = (0..=powers).map(|power| 10u64.pow(power)).chain([0]);
        let ticks = snapshots
            .iter()
            .enumerate()
            .step_by(snapshots.len().div_ceil(LABELS));
        let mut places = Vec::from_iter(
            places
                .into_iter()
                .map(|((kind, place), it)| (kind, place, it)),
        );
        places.sort_by_cached_key(|(.., counts)| {
            Reverse(Vec::from_iter(counts.iter().rev().copied()))
        });
        places.truncate(PLACES);
        Ok(Some(Self {
            curves: kinds
                .into_iter()
                .map(|(kind, counts)| (kind, points(counts)))
                .collect(),
            levels: levels.map(|copies| (y(copies), copies)).collect(),
            ticks: ticks
                .map(|(column, (name, _))| (x(column), name.clone()))
                .collect(),
            places,
            totals,
        }))
    }
}

/// Names a place, as in `heap, freed`.
fn label(group: &WholeCopies) -> String {
    let region = group
        .region
        .as_ref()
        .map_or(group.place.name(), Masked::text);
    match group.state {
        Some(state @ (State::Freed | State::Reused | State::DeadStack)) => {
            format!("{region}, {}", state.name())
        }
        Some(State::Live | State::Unknown) | None => region.to_owned(),
    }
}
