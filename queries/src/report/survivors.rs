//! The plot of how many whole copies each snapshot has, for a run with too many for the timeline.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::kind_of_owner;
use crate::error::Result;
use crate::masks::Masks;
use crate::runs::Run;
use crate::store::{Store, collect};

const LEAST_COPIES: u64 = 100;
const PLACES: usize = 12;
const WIDTH: f64 = 800.0;
const HEIGHT: f64 = 200.0;
const LABELS: usize = 18;

/// A count for each snapshot.
type Counts = Vec<u64>;

pub struct Plot {
    /// Each kind of owner, and its points.
    pub curves: Vec<(&'static str, String)>,
    /// The height and the label of each power of ten.
    pub levels: Vec<(f64, u64)>,
    pub ticks: Vec<(f64, String)>,
    /// Those with the most copies at the end: the kind of owner, the place, and the counts.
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
        let sql = include_str!("../../sql/read/survivors.sql");
        let groups: Vec<(String, String, String, u64)> =
            collect(&store.connection, sql, [&run.name], |row| row.try_into())?;
        let columns = BTreeMap::from_iter(snapshots.iter().map(|it| &it.0).zip(0..));
        let zeros = || vec![0; snapshots.len()];
        let (mut totals, mut kinds, mut places) = (zeros(), BTreeMap::new(), BTreeMap::new());
        for (snapshot, kind, place, copies) in groups {
            let (column, kind): (usize, _) = (columns[&snapshot], kind_of_owner(&kind));
            totals[column] += copies;
            kinds.entry(kind).or_insert_with(zeros)[column] += copies;
            places
                .entry((kind, masks.apply(place)))
                .or_insert_with(zeros)[column] += copies;
        }
        let most = totals.iter().copied().max().unwrap_or(0);
        if most < LEAST_COPIES || snapshots.len() < 2 {
            return Ok(None);
        }

        // None lies one step below 1.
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
